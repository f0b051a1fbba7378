#pragma once

#include <algorithm>
#include <exception>
#include <mutex>
#include <span>

#include "engine/model/tensor.h"
#include "kernels/cpu/thread_pool.h"

namespace cria {

/// `ThreadPool::run` for tasks that may throw. The first exception is thrown once all have ended.
template <class Task>
void run_fallible(cpu::ThreadPool& pool, int count, const Task& task) {
  std::once_flag failed;
  std::exception_ptr failure;
  pool.run(count, [&](int index) {
    try {
      task(index);
    } catch (const std::exception&) {
      std::call_once(failed, [&] { failure = std::current_exception(); });
    }
  });
  if (failure) std::rethrow_exception(failure);
}

/// `convert` on all of the pool's threads, since one cannot keep up with a fast disk or a GPU's
/// bus.
inline void read_weights(cpu::ThreadPool& pool, const Tensor& tensor, size_t first, Dtype dtype,
                         std::span<Bits16> out) {
  constexpr size_t kTaskElements = size_t{1} << 18;
  const auto tasks = static_cast<int>((out.size() + kTaskElements - 1) / kTaskElements);
  run_fallible(pool, tasks, [&](int task) {
    const size_t start = task * kTaskElements;
    convert(tensor, first + start, dtype,
            out.subspan(start, std::min(kTaskElements, out.size() - start)));
  });
}

}  // namespace cria
