#pragma once

// One way to call either back end's matmul and attention, on host arrays.

#include <memory>
#include <string_view>
#include <vector>

#include "kernels/attention/plan.h"
#include "kernels/dtype.h"

namespace cria::testing {

struct MatmulCase {
  Dtype dtype = Dtype::bf16;
  int rows = 0;
  int columns = 0;
  std::vector<float> weights;  ///< [rows][columns]
  std::vector<float> x;        ///< [tokens][columns]
  bool accumulate = false;

  [[nodiscard]] int tokens() const { return static_cast<int>(x.size()) / columns; }
};

struct AttentionCase {
  Dtype dtype = Dtype::bf16;
  bool eight_bit = false;
  HeadShape shape;
  int window = 0;
  double scale = 0;
  double soft_cap = 0;

  std::vector<float> keys;     ///< [cache indices][kv_heads][head_dim]
  std::vector<float> values;   ///< Likewise.
  std::vector<float> queries;  ///< [tokens][heads][head_dim]
  std::vector<SequenceSpan> sequences;
  std::vector<int32_t> pages;
  std::vector<int32_t> table_starts;  ///< One table for each sequence.

  // For the plan, which must change no bit.
  int teams = 3;
  int partials = 4096;

  [[nodiscard]] int cache_indices() const {
    return static_cast<int>(keys.size()) / shape.kv_width();
  }
  [[nodiscard]] PageTables tables() const { return {pages.data(), table_starts.data()}; }
  [[nodiscard]] AttentionPlan plan(int tile_tokens, int token_cost = 0) const {
    constexpr int kTable = 0;
    AttentionPlan built;
    built.build({sequences, tables(), {&kTable, 1}, window},
                {teams, tile_tokens, partials, token_cost});
    return built;
  }
};

/// How many partial results a plan leaves.
inline size_t partials_of(const AttentionPlan& plan) {
  return plan.merges.empty() ? 0 : plan.merges.back().first_partial + plan.merges.back().count;
}

class KernelRig {
 public:
  virtual ~KernelRig() = default;

  /// Writes into `out`, which is [tokens][stride].
  virtual void matmul(const MatmulCase& problem, std::vector<float>& out, size_t stride) = 0;

  /// Gives [tokens][heads][head_dim]; the rows of tokens in no sequence are 0.
  virtual std::vector<float> attention(const AttentionCase& problem) = 0;
};

std::unique_ptr<KernelRig> make_cpu_rig();
std::unique_ptr<KernelRig> make_cuda_rig(std::string_view tuning = "");

/// While it is set, launches are cooperative, so that all of their blocks start together. They do
/// on an idle card, whereas the simulator otherwise runs one block after another.
inline bool starts_blocks_together = false;

}  // namespace cria::testing
