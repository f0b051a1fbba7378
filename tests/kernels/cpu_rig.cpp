#include <cmath>

#include "kernels/cpu/attention/attention.h"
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
    std::vector<Bits16> keys(problem.keys.size());
    std::vector<Bits16> values(keys.size());
    const cpu::LayerCache cache{shape, keys.data(), values.data()};
    for (int index = 0; index < std::ssize(keys) / shape.kv_width(); ++index) {
      cache.write(index, &problem.keys[index * shape.kv_width()],
                  &problem.values[index * shape.kv_width()]);
    }
    std::vector<cpu::AttentionTask> tasks;
    cpu::plan_attention(problem.sequences, shape, pool_.size(), tasks);
    std::vector<float> out(problem.queries.size());
    cpu::attention(
        pool_, tasks,
        {cache, problem.pages.data(), problem.queries.data(), static_cast<size_t>(shape.q_width()),
         out.data(), std::sqrt(static_cast<float>(shape.head_dim)), problem.window});
    return out;
  }

 private:
  cpu::ThreadPool pool_{3};
};

}  // namespace

std::unique_ptr<KernelRig> make_cpu_rig() { return std::make_unique<CpuRig>(); }

}  // namespace cria::testing
