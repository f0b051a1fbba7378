#pragma once

#include <algorithm>
#include <exception>
#include <mutex>
#include <span>

#include "engine/model/tensor.h"
#include "kernels/cpu/thread_pool.h"

namespace cria {

/// `convert` on all of the pool's threads, since one cannot keep up with a fast disk or a GPU's
/// bus.
inline void read_weights(cpu::ThreadPool& pool, const Tensor& tensor, size_t first, Dtype dtype,
                         std::span<Bits16> out) {
  constexpr size_t kTaskElements = size_t{1} << 18;
  std::once_flag failed;
  std::exception_ptr failure;
  pool.run(static_cast<int>((out.size() + kTaskElements - 1) / kTaskElements), [&](int task) {
    const size_t start = task * kTaskElements;
    try {
      convert(tensor, first + start, dtype,
              out.subspan(start, std::min(kTaskElements, out.size() - start)));
    } catch (const std::exception&) {
      std::call_once(failed, [&] { failure = std::current_exception(); });
    }
  });
  if (failure) std::rethrow_exception(failure);
}

}  // namespace cria
