#include "kernels/cpu/attention/attention.h"
#include "kernels/cpu/attention/cache_write.h"
#include "kernels/cpu/matmul/matmul.h"
#include "tests/kernels/cpu_matrix.h"
#include "tests/kernels/kernel_rig.h"
#include "tests/support/random.h"

namespace cria::testing {
namespace {

class CpuRig final : public KernelRig {
 public:
  void matmul(const MatmulCase& problem, std::vector<float>& out, size_t stride) override {
    const std::vector<Bits16> weights = narrow_all(problem.weights, problem.dtype);
    // In two parts, as the engine's fused matrices are.
    const size_t split = problem.rows / 3 * problem.columns;
    const PackedMatrix upper(problem.dtype, std::span(weights).first(split), problem.columns);
    const PackedMatrix lower(problem.dtype, std::span(weights).subspan(split), problem.columns);
    const cpu::Matrix parts[] = {upper.matrix, lower.matrix};
    std::vector<std::byte> space(sizeof(float) * problem.x.size());
    // The cases' inputs are exact in bf16, so rounding changes only the instructions.
    const cpu::Rounding rounding = problem.accumulate ? cpu::Rounding::fastest() : cpu::Rounding();
    cpu::matmul(pool_, parts, {problem.x.data(), problem.tokens(), rounding, space.data()},
                {out.data(), stride, problem.accumulate});
  }

  std::vector<float> attention(const AttentionCase& problem) override {
    const HeadShape& shape = problem.shape;
    LayerCache cache{.shape = shape, .eight_bit = problem.eight_bit};
    std::vector<std::byte> pages(problem.cache_indices() / kPageTokens * cache.page_bytes());
    cache.data = pages.data();
    cache.page_stride = cache.page_bytes();
    for (int index = 0; index < problem.cache_indices(); ++index) {
      cpu::write_to_cache(cache, index, &problem.keys[index * shape.kv_width()],
                          &problem.values[index * shape.kv_width()]);
    }
    const PlanLimits limits = cpu::attention_limits(shape, pool_.size());
    const AttentionPlan plan = problem.plan(limits.tile_tokens, limits.token_cost);
    std::vector<float> partial_sums(partials_of(plan) * shape.q_width());
    std::vector<PartialSoftmax> partial_softmaxes(partials_of(plan) * shape.heads);
    std::vector<float> out(problem.queries.size());
    cpu::attention(
        pool_, plan,
        {cache, problem.tables(), problem.queries.data(), static_cast<size_t>(shape.q_width()),
         out.data(), ScoreRule(problem.scale, problem.soft_cap), problem.window,
         partial_sums.data(), partial_softmaxes.data()});
    return out;
  }

 private:
  cpu::ThreadPool pool_{3};
};

}  // namespace

std::unique_ptr<KernelRig> make_cpu_rig() { return std::make_unique<CpuRig>(); }

}  // namespace cria::testing
