#pragma once

#include "engine/backend/cuda/group/nccl.h"
#include "engine/backend/cuda/group/rank_threads.h"

namespace cria::cuda {

/// What one GPU's back end knows of the others, when it holds a share of a model.
struct Peers {
  int rank;
  int count;
  Communicator& communicator;
  RankThreads& threads;
};

/// The least of the values that all the GPUs give, or `own` if `peers` is null.
inline int64_t least_of_all(const Peers* peers, int64_t own) {
  return peers != nullptr ? peers->threads.least(own) : own;
}

}  // namespace cria::cuda
