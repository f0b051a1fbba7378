#include <random>

#include "engine/backend/cuda/blas.h"
#include "tools/bench/ceilings.h"
#include "tools/bench/cuda_clock.h"

namespace cria::bench {
namespace {

double copy_rate(cudaStream_t stream) {
  constexpr size_t kBytes = size_t{1} << 30;
  cuda::DeviceMemory memory(stream);
  const auto* from = memory.allocate_zeroed<std::byte>(kBytes);
  auto* to = memory.allocate<std::byte>(kBytes);
  return 2.0 * kBytes / device_seconds(stream, 8, [&] {
           cuda::check(cudaMemcpyAsync(to, from, kBytes, cudaMemcpyDeviceToDevice, stream),
                       "copy on the GPU");
         });
}

double matmul_rate(cudaStream_t stream) {
  constexpr int kSize = 8192;
  constexpr size_t kElements = size_t{kSize} * kSize;
  // Zeros draw less power, and so run faster than real data does.
  std::vector<Bits16> values(kElements);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): runs should be comparable
  std::normal_distribution<float> normal;
  constexpr size_t kRun = 65'537;
  for (size_t i = 0; i < kElements; ++i) {
    values[i] = i < kRun ? narrow_bf16(normal(random)) : values[i - kRun];
  }

  cuda::DeviceMemory memory(stream);
  const cuda::Matrix matrix{memory.upload(values), Dtype::bf16, kSize, kSize};
  auto* out = memory.allocate<float>(kElements);
  const cuda::Blas blas(stream, memory.allocate<std::byte>(cuda::Blas::kWorkspaceBytes));
  return 2.0 * kElements * kSize / device_seconds(stream, 8, [&] {
           blas.multiply(matrix, matrix.data, kSize, out, kSize, /*accumulate=*/false);
         });
}

}  // namespace

Ceilings measure_cuda_ceilings(int ordinal) {
  cuda::check(cudaSetDevice(ordinal), "select the device");
  const cuda::OwnedStream stream = cuda::make_stream();
  return {copy_rate(stream.get()), matmul_rate(stream.get())};
}

}  // namespace cria::bench
