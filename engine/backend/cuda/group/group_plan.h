#pragma once

// What each of several GPUs will hold of a model.

#include <span>
#include <vector>

#include "engine/backend/cuda/device_plan.h"

namespace cria::cuda {

struct RankPlan {
  Checkpoint share;
  BackendOptions options;
  GpuPlan gpu;
};

struct GroupPlan {
  std::vector<RankPlan> ranks;  ///< All have room for the same steps and the same pages.
  BackendInfo info;             ///< Its bytes are the most on any one GPU.
};

/// It leaves the first GPU as the calling thread's.
GroupPlan plan_group(std::span<const int> ordinals, const Checkpoint& checkpoint,
                     const BackendOptions& options);

/// The machine's GPUs that could share a model with this one, itself included. None is started.
std::vector<int> gpus_like(int ordinal);

}  // namespace cria::cuda
