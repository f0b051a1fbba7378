#pragma once

// One way to call either back end's matmul and attention, on host arrays.

#include <memory>
#include <string_view>
#include <vector>

#include "kernels/dtype.h"
#include "kernels/shapes.h"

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
  HeadShape shape;
  std::vector<float> keys;     ///< [cache indices][kv_heads][head_dim]
  std::vector<float> values;   ///< Likewise.
  std::vector<float> queries;  ///< [tokens][heads][head_dim]
  std::vector<SequenceSpan> sequences;
  std::vector<int32_t> pages;
  int window = 0;
};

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

}  // namespace cria::testing
