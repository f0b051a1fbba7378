#pragma once

// NCCL is loaded on first use, so neither the build nor a run on one GPU needs it.

#include <cuda_runtime_api.h>

#include <atomic>
#include <cstddef>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

namespace cria::cuda {

class Nccl;

/// Such as "2.28.3". Throws, saying how to get it, if NCCL cannot be loaded.
std::string nccl_version();

/// One rank's end of a group of GPUs. One thread starts its collectives, and one other may watch
/// and abort it. Every rank must start the same collectives in the same order. Its calls block,
/// since the other mode hangs at random in NCCL 2.26; they wait for other ranks only to connect.
class Communicator {
 public:
  /// One for each of these GPUs, in their order.
  static std::vector<std::unique_ptr<Communicator>> connect(std::span<const int> ordinals);

  explicit Communicator(const Nccl& nccl) : nccl_(nccl) {}
  Communicator(const Communicator&) = delete;
  Communicator& operator=(const Communicator&) = delete;
  ~Communicator() { abort(); }

  /// Replaces `values` by their sums over the ranks, in an order that depends on `count`.
  void all_reduce(float* values, size_t count, cudaStream_t stream);
  /// `all` is [ranks][count].
  void all_gather(const float* own, float* all, size_t count, cudaStream_t stream);

  /// Throws if a collective has failed since it was started.
  void check_progress() const;

  /// Ends any collective that is waiting for another rank, then waits until every graph that
  /// captured one has been destroyed, and frees the communicator. Later collectives throw. It first
  /// waits for a call that is under way, as NCCL requires.
  void abort();

 private:
  template <class Call>
  void start(const Call& collective);

  const Nccl& nccl_;
  void* handle_ = nullptr;
  std::atomic<bool> is_aborted_ = false;
  std::mutex in_call_;
};

}  // namespace cria::cuda
