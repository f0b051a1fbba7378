#pragma once

// Lets blocks share a job that needs all of their results, without another launch. A barrier would
// hang if some of them could not start until others had ended, as when two programs share the card.
// So a block stays only if all have started, and those that stay divide the job. That is usually
// all of them, and always includes the last to start.

#include "kernels/cuda/meeting.h"
#include "kernels/cuda/warp.cuh"

namespace cria::cuda {

/// A block's part of the job is `index` of `count`. With a count of 0, it has none.
struct MeetingShare {
  int index;
  int count;
};

/// Each block calls this first.
__device__ inline void promise_to_arrive(Meeting* meeting) {
  if (thread_id() == 0) atomicAdd(&meeting->started, 1);
}

/// A block with a share may read what all `blocks` stored before arriving, with `__ldcg`, and must
/// then call `leave`. `shared` is in shared memory.
__device__ inline MeetingShare arrive(Meeting* meeting, unsigned blocks, MeetingShare& shared) {
  constexpr int kCountBits = 16;
  constexpr unsigned kOneStaying = 1U << kCountBits;
  const volatile Meeting* now = meeting;
  const bool stays = thread_id() == 0 && now->started == blocks;
  __threadfence();
  __syncthreads();
  if (thread_id() == 0) {
    const unsigned added = stays ? kOneStaying + 1 : 1;
    const unsigned before = atomicAdd(&meeting->arrived, added);
    unsigned arrived = before + added;
    while (stays && arrived % kOneStaying != blocks) arrived = now->arrived;
    __threadfence();
    shared = {static_cast<int>(before >> kCountBits),
              stays ? static_cast<int>(arrived >> kCountBits) : 0};
  }
  __syncthreads();
  return shared;
}

__device__ inline void leave(Meeting* meeting, const MeetingShare& share) {
  if (thread_id() != 0 || atomicInc(&meeting->left, share.count - 1) != share.count - 1U) return;
  atomicExch(&meeting->started, 0);
  atomicExch(&meeting->arrived, 0);
}

}  // namespace cria::cuda
