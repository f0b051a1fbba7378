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

  // These return once every rank has queued its part. The next call to CUDA may wait for the GPU
  // to drain, as a kernel's first launch does, with a lock that another rank needs to queue its
  // own.

  void all_reduce(float* values, size_t size, cudaStream_t stream) const {
    communicator.all_reduce(values, size, stream);
    threads.meet(rank);
  }

  void all_gather(const float* own, float* all, size_t size, cudaStream_t stream) const {
    communicator.all_gather(own, all, size, stream);
    threads.meet(rank);
  }
};

/// The least of the values that all the GPUs give, or `own` if `peers` is null.
inline int64_t least_of_all(const Peers* peers, int64_t own) {
  return peers != nullptr ? peers->threads.least(peers->rank, own) : own;
}

}  // namespace cria::cuda
