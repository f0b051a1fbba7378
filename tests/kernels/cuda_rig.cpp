#include <numeric>
#include <utility>

#include "engine/backend/cuda/resources.h"
#include "kernels/cuda/attention/attention.h"
#include "kernels/cuda/attention/heads.h"
#include "kernels/cuda/matmul/matmul.h"
#include "tests/kernels/kernel_rig.h"
#include "tests/support/random.h"

// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming): the linker's names
extern "C" decltype(cudaLaunchKernelExC) __real_cudaLaunchKernelExC;
extern "C" cudaError_t __wrap_cudaLaunchKernelExC(const cudaLaunchConfig_t* config,
                                                  const void* kernel, void** arguments) {
  cudaLaunchConfig_t changed = *config;
  cudaLaunchAttribute together{.id = cudaLaunchAttributeCooperative};
  together.val.cooperative = 1;
  if (cria::testing::starts_blocks_together) {
    changed.attrs = &together;
    changed.numAttrs = 1;
  }
  return __real_cudaLaunchKernelExC(&changed, kernel, arguments);
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace cria::testing {
namespace {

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
    const bool together = std::exchange(starts_blocks_together, false);
    const LayerCache cache = fill_cache(problem, memory);
    const cuda::AttentionGrid grid = cuda::attention_grid(queue_, cache);
    const AttentionPlan plan = problem.plan(grid.tile_tokens);
    const cuda::DevicePlan on_device{
        {memory.upload(problem.pages), memory.upload(problem.table_starts)},
        memory.upload(plan.queries),
        memory.upload(plan.pieces),
        memory.upload(plan.team_starts),
        memory.upload(plan.merges),
        plan.teams(),
        static_cast<int>(plan.merges.size())};
    // One team has no work, as in a graph.
    const int teams = plan.teams() + 1;
    const cuda::AttentionArguments arguments{
        cache,
        memory.upload(narrow_all(problem.queries, problem.dtype)),
        memory.allocate_zeroed<Bits16>(problem.queries.size()),
        problem.dtype,
        ScoreRule(problem.scale, problem.soft_cap),
        problem.window,
        memory.upload<cuda::DevicePlan>({on_device}),
        {memory.allocate<float>(partials_of(plan) * shape.q_width()),
         memory.allocate<PartialSoftmax>(partials_of(plan) * shape.heads),
         memory.allocate<float>(grid.block_floats * teams * grid.team_blocks), meetings_}};
    starts_blocks_together = together;
    cuda::attention(queue_, grid, teams, arguments);

    std::vector<float> out;
    for (const Bits16 bits : memory.download(arguments.out, problem.queries.size())) {
      out.push_back(widen(bits, problem.dtype));
    }
    return out;
  }

 private:
  /// Through the kernel that a model's own keys and values take, as heads with no queries.
  LayerCache fill_cache(const AttentionCase& problem, cuda::DeviceMemory& memory) const {
    const int width = problem.shape.kv_width();
    LayerCache cache{problem.shape, problem.dtype, problem.eight_bit};
    cache.page_stride = cache.page_bytes();
    cache.data =
        memory.allocate<std::byte>(problem.cache_indices() / kPageTokens * cache.page_stride);
    std::vector<float> products;
    for (int index = 0; index < problem.cache_indices(); ++index) {
      for (const std::vector<float>* all : {&problem.keys, &problem.values}) {
        products.insert(products.end(), all->begin() + index * width,
                        all->begin() + (index + 1) * width);
      }
    }
    std::vector<int32_t> indices(problem.cache_indices());
    std::iota(indices.begin(), indices.end(), 0);
    cuda::HeadArguments heads{.products = memory.upload(products),
                              .tokens = problem.cache_indices(),
                              .targets = {cache, memory.upload(indices)}};
    heads.targets.cache.shape.heads = 0;
    cuda::finish_heads(queue_, heads);
    return cache;
  }

  cuda::OwnedStream stream_ = cuda::make_stream();
  cuda::Queue queue_ = cuda::make_queue(stream_.get());
  cuda::DeviceMemory lasting_{stream_.get()};
  cuda::Meeting* meetings_ = lasting_.allocate_zeroed<cuda::Meeting>(8);
  cuda::MatmulWorkspace workspace_{
      lasting_.allocate_zeroed<unsigned>(cuda::MatmulWorkspace::kCounters),
      lasting_.allocate<float4>(cuda::MatmulWorkspace::kPartials)};
};

}  // namespace

std::unique_ptr<KernelRig> make_cuda_rig(std::string_view tuning) {
  return std::make_unique<CudaRig>(tuning);
}

}  // namespace cria::testing
