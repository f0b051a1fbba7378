#include <algorithm>
#include <bit>
#include <random>

#include "cria/export.h"
#include "engine/backend/cuda/blas.h"
#include "engine/backend/modules.h"
#include "tools/bench/ceilings.h"
#include "tools/bench/cuda_clock.h"

namespace cria::bench {
namespace {

cuda::OwnedStream stream_on(int ordinal) {
  cuda::check(cudaSetDevice(ordinal), "select the device");
  return cuda::make_stream();
}

double copy_rate(int ordinal, size_t wanted_bytes) {
  const cuda::OwnedStream stream = stream_on(ordinal);
  const size_t free_bytes = cuda::measure_memory().free_bytes;
  const size_t bytes = std::min(wanted_bytes, std::bit_floor(free_bytes / 3));
  cuda::DeviceMemory memory(stream.get());
  const auto* from = memory.allocate_zeroed<std::byte>(bytes);
  auto* to = memory.allocate<std::byte>(bytes);
  return 2.0 * bytes / device_seconds(stream.get(), 8, [&] {
           cuda::check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDeviceToDevice, stream.get()),
                       "copy on the GPU");
         });
}

double matmul_rate(int ordinal) {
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

  const cuda::OwnedStream stream = stream_on(ordinal);
  cuda::DeviceMemory memory(stream.get());
  const cuda::Matrix matrix{memory.upload(values), Dtype::bf16, kSize, kSize};
  auto* out = memory.allocate<float>(kElements);
  const cuda::Blas blas(stream.get(), memory.allocate<std::byte>(cuda::Blas::kWorkspaceBytes));
  return 2.0 * kElements * kSize / device_seconds(stream.get(), 8, [&] {
           blas.multiply(matrix, matrix.data, kSize, {out, static_cast<size_t>(kSize)});
         });
}

constexpr CudaCeilings kCeilings = {copy_rate, matmul_rate};

}  // namespace
}  // namespace cria::bench

extern "C" CRIA_API const cria::Module<const cria::bench::CudaCeilings> cria_module = {
    CRIA_VERSION, &cria::bench::kCeilings};
