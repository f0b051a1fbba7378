#include <cmath>

#include "engine/backend/cuda/resources.h"
#include "kernels/cuda/attention/attention.h"
#include "kernels/cuda/matmul/matmul.h"
#include "tests/kernels/kernel_rig.h"
#include "tests/support/random.h"

namespace cria::testing {
namespace {

/// From [cache index][kv_head][head_dim] to the device's pages.
std::vector<Bits16> paged(const std::vector<float>& by_index, const AttentionCase& problem) {
  const HeadShape& shape = problem.shape;
  std::vector<Bits16> pages(by_index.size());
  for (int i = 0; i < std::ssize(by_index); ++i) {
    const int index = i / shape.kv_width();
    pages[shape.page_offset(index / kPageTokens, i / shape.head_dim % shape.kv_heads) +
          index % kPageTokens * shape.head_dim + i % shape.head_dim] =
        narrow(by_index[i], problem.dtype);
  }
  return pages;
}

class CudaRig final : public KernelRig {
 public:
  explicit CudaRig(std::string_view tuning) { queue_.tuning.set(tuning); }

  void matmul(const MatmulCase& problem, std::vector<float>& out, size_t stride) override {
    cuda::DeviceMemory memory(stream_.get());
    using Kind = cuda::Epilogue::Kind;
    const cuda::Epilogue epilogue{.kind = problem.accumulate ? Kind::add : Kind::store,
                                  .floats = memory.upload(out),
                                  .stride = stride};
    const cuda::Matrix weights{memory.upload(narrow_all(problem.weights, problem.dtype)),
                               problem.dtype, problem.rows, problem.columns};
    cuda::matmul(queue_, weights, memory.upload(narrow_all(problem.x, problem.dtype)),
                 problem.tokens(), epilogue, workspace_);
    out = memory.download(epilogue.floats, out.size());
  }

  std::vector<float> attention(const AttentionCase& problem) override {
    cuda::DeviceMemory memory(stream_.get());
    const HeadShape& shape = problem.shape;
    const cuda::AttentionArguments arguments{
        {shape, memory.upload(paged(problem.keys, problem)),
         memory.upload(paged(problem.values, problem)), problem.dtype},
        memory.upload(narrow_all(problem.queries, problem.dtype)),
        memory.allocate_zeroed<Bits16>(problem.queries.size()),
        problem.dtype,
        cuda::exponent_scale_for(std::sqrt(static_cast<float>(shape.head_dim))),
        problem.window > 0 ? problem.window : cuda::kNoWindow};

    cuda::AttentionPlan plan;
    plan.build(problem.sequences, problem.pages, shape.group(), INT32_MAX, /*most_queries=*/1);
    if (const size_t count = plan.chunks.size(); count > 0) {
      const cuda::DecodeWork work{
          memory.upload(plan.chunks), memory.upload<int32_t>({static_cast<int32_t>(count)}),
          // Fewer blocks than chunks, so that each has to take several.
          ceil_div(static_cast<int>(count), 3), memory.allocate<float>(count * shape.q_width()),
          memory.allocate<float2>(count * shape.heads),
          memory.allocate_zeroed<unsigned>(count * shape.kv_heads)};
      cuda::decode_attention(queue_, arguments, work);
    }
    if (!plan.tiles.empty()) {
      cuda::prefill_attention(queue_, arguments, memory.upload(plan.tiles),
                              static_cast<int>(plan.tiles.size()), memory.upload(problem.pages));
    }

    std::vector<float> out;
    for (const Bits16 bits : memory.download(arguments.out, problem.queries.size())) {
      out.push_back(widen(bits, problem.dtype));
    }
    return out;
  }

 private:
  cuda::OwnedStream stream_ = cuda::make_stream();
  cuda::Queue queue_ = cuda::make_queue(stream_.get());
  cuda::DeviceMemory lasting_{stream_.get()};
  cuda::MatmulWorkspace workspace_{
      lasting_.allocate_zeroed<unsigned>(cuda::MatmulWorkspace::kCounters),
      lasting_.allocate<float4>(cuda::MatmulWorkspace::kPartials)};
};

}  // namespace

std::unique_ptr<KernelRig> make_cuda_rig(std::string_view tuning) {
  return std::make_unique<CudaRig>(tuning);
}

}  // namespace cria::testing
