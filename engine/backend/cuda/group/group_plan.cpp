#include "engine/backend/cuda/group/group_plan.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <string>

#include "engine/backend/cuda/group/nccl.h"
#include "engine/backend/cuda/start_gpu.h"
#include "engine/backend/fit_capacity.h"
#include "engine/base/host_limits.h"
#include "engine/model/split.h"

namespace cria::cuda {
namespace {

cudaDeviceProp card_at(int ordinal) {
  cudaDeviceProp card{};
  check(cudaGetDeviceProperties(&card, ordinal), "describe the device");
  return card;
}

/// GPUs that are alike in this run the same kernels in the same way. They have to, since each
/// routes and samples for itself, and all must come to the same tokens.
std::string kind_of(int ordinal) {
  const cudaDeviceProp card = card_at(ordinal);
  return fmt::format("{} (sm_{}{}, {} multiprocessors)", card.name, card.major, card.minor,
                     card.multiProcessorCount);
}

void require_alike(std::span<const int> ordinals) {
  const std::string first = kind_of(ordinals.front());
  for (const int ordinal : ordinals.subspan(1)) {
    const std::string other = kind_of(ordinal);
    if (other == first) continue;
    throw Error(ErrorCode::unsupported,
                fmt::format("GPUs that share a model must be alike, but cuda:{} is {} and cuda:{} "
                            "is {}",
                            ordinals.front(), first, ordinal, other),
                "device");
  }
}

StartedGpu start_named(int ordinal) try { return start_gpu(ordinal); } catch (const Error& error) {
  throw Error(error.code(), fmt::format("cuda:{}: {}", ordinal, error.what()));
}

BackendOptions options_for(int rank, int count, BackendOptions options) {
  options.gpus = count;
  options.threads = std::max(thread_count(options.threads) / count, 1);
  if (rank > 0) options.draft_bytes = options.planned_bytes = 0;  // a draft is on the first
  return options;
}

/// What every rank has room for, and the most that any of them takes.
Capacity common_capacity(const std::vector<RankPlan>& ranks) {
  Capacity common = ranks.front().gpu.info.capacity;
  for (const RankPlan& rank : ranks) {
    const Capacity& own = rank.gpu.info.capacity;
    for (const auto room : {&Capacity::step_tokens, &Capacity::logit_rows, &Capacity::pages,
                            &Capacity::context, &Capacity::spare_pages}) {
      common.*room = std::min(common.*room, own.*room);
    }
    for (const auto need : {&Capacity::weight_bytes, &Capacity::working_bytes}) {
      common.*need = std::max(common.*need, own.*need);
    }
  }
  resize_cache(common, common.pages);
  return common;
}

}  // namespace

GroupPlan plan_group(std::span<const int> ordinals, const Checkpoint& checkpoint,
                     const BackendOptions& options) {
  require_alike(ordinals);
  const auto count = static_cast<int>(ordinals.size());
  GroupPlan plan;
  for (int rank = 0; rank < count; ++rank) {
    plan.ranks.push_back(
        {{share_of(checkpoint.model, rank, count), checkpoint.generation, checkpoint.embedding},
         options_for(rank, count, options)});
  }
  const std::string nccl = options.is_suggestion ? "" : nccl_version();
  for (int rank = count - 1; rank >= 0; --rank) {
    RankPlan& own = plan.ranks[rank];
    const StartedGpu gpu = start_named(ordinals[options.is_suggestion ? 0 : rank]);
    own.gpu = plan_device(gpu.queue, gpu.memory, own.share, own.options);
  }
  const Capacity capacity = common_capacity(plan.ranks);
  for (RankPlan& rank : plan.ranks) rank.gpu.info.capacity = capacity;

  plan.info = plan.ranks.front().gpu.info;
  plan.info.device = fmt::format("cuda:{}", fmt::join(ordinals, ","));
  plan.info.device_name = fmt::format("{} x {}", count, plan.info.device_name);
  plan.info.gpus = count;
  plan.info.slowdown = static_cast<double>(plan.ranks.front().share.model.active_bytes()) /
                       static_cast<double>(checkpoint.model.active_bytes());
  plan.info.details.emplace_back("NCCL", nccl);
  return plan;
}

std::vector<int> gpus_like(int ordinal) {
  int count = 0;
  check(cudaGetDeviceCount(&count), "count the GPUs");
  std::vector<int> alike;
  for (int other = 0; other < count; ++other) {
    // Cards of one size differ by what a display or ECC takes.
    const bool is_as_large =
        card_at(other).totalGlobalMem >= card_at(ordinal).totalGlobalMem / 10 * 9;
    if (is_as_large && kind_of(other) == kind_of(ordinal)) alike.push_back(other);
  }
  return alike;
}

}  // namespace cria::cuda
