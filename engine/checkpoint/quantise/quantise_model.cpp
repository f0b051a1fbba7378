#include "engine/checkpoint/quantise/quantise_model.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <memory>

#include "cria/error.h"
#include "engine/base/quote.h"
#include "engine/checkpoint/quantise/importance.h"
#include "kernels/cpu/quantise.h"
#include "kernels/named_formats.h"

namespace cria {
namespace {

/// How finely int4 stores a matrix. The choices are those of llama.cpp's Q4_K_M.
enum class Grade { coarse, fine };

/// The values and the MLP's output suffer most from rounding, above all at the model's ends.
Grade grade_of_sensitive(int layer, int layers) {
  const int first = layers / 8;
  const bool at_an_end = layer < first || layer >= 7 * layers / 8;
  return at_an_end || (layer - first) % 3 == 2 ? Grade::fine : Grade::coarse;
}

NamedFormat choose_format(std::string_view quantize, Grade grade, int columns) {
  const bool fine = grade == Grade::fine;
  if (quantize == "int4" && columns % WeightFormat::kSuperblock == 0) {
    return fine ? NamedFormat{"Q6_K", formats::kQ6_K} : NamedFormat{"Q4_K", formats::kQ4_K};
  }
  if (quantize == "int4" && !fine) return {"Q5_0", formats::kQ5_0};
  return {"Q8_0", formats::kQ8_0};
}

void read_floats(const Tensor& matrix, size_t first, std::span<float> out) {
  if (matrix.dtype == Dtype::f32) return matrix.read(first, std::as_writable_bytes(out));
  std::vector<Bits16> stored(out.size());
  matrix.read(first, std::as_writable_bytes(std::span(stored)));
  // Two loops, so that each is vectorised.
  if (matrix.dtype == Dtype::bf16) {
    std::ranges::transform(stored, out.begin(), [](Bits16 bits) { return widen_bf16(bits); });
  } else {
    std::ranges::transform(stored, out.begin(), [](Bits16 bits) { return widen_f16(bits); });
  }
}

void require_f16_range(std::span<const float> weights) {
  int within = 0;
  for (const float weight : weights) within += static_cast<int>(std::fabs(weight) <= kLargestF16);
  if (within == std::ssize(weights)) return;
  throw Error(ErrorCode::invalid_option,
              "quantize cannot hold this model's weights: one is NaN or beyond f16's range",
              "quantize");
}

RowReader quantising_reader(const Tensor& source, const WeightFormat& format,
                            const std::vector<float>& importance) {
  return [matrix = row_major(source), format, importance](int first, std::span<QuantisedRow> rows) {
    std::vector<float> weights(matrix.columns);
    for (size_t index = first; QuantisedRow& row : rows) {
      read_floats(matrix, index++ * weights.size(), weights);
      require_f16_range(weights);
      cpu::quantise_row(format, weights, importance, row);
    }
  };
}

// Through which a block adds to the residual stream. One expert stands for all.
Tensor output_of(const Attention& block) { return block.output.weight; }
Tensor output_of(const Mlp& block) { return block.down.weight; }
Tensor output_of(const Experts& block) { return block.experts.front().down; }
Tensor output_of(const LayerEmbeddings& block) { return {.rows = block.projection.columns}; }
Tensor output_of(const LayerInput& block) { return block.down.weight; }

class ModelQuantiser {
 public:
  ModelQuantiser(Model& model, std::string_view quantize) : model_(model), quantize_(quantize) {
    std::vector<Tensor> outputs;
    model.for_each_layer_block([&](const auto& block) { outputs.push_back(output_of(block)); });
    importance_ = std::make_shared<Importance>(std::move(outputs));
  }

  void run() {
    for (int layer = 0; layer < model_.layer_count(); ++layer) {
      const Grade sensitive = grade_of_sensitive(layer, model_.layer_count());
      for (Block& block : model_.layers[layer]) {
        std::visit([&](auto& kind) { swap_block(kind, sensitive); }, block);
        ++blocks_done_;
      }
    }
    if (!model_.tied() || model_.head.pools) swap(model_.embedding.tokens, Grade::coarse);
    if (model_.head.pools) return;
    swap(model_.tied() ? model_.embedding.tokens : model_.head.weight, Grade::fine,
         model_.head.norm.gain);
  }

 private:
  void swap_block(Attention& block, Grade sensitive) const {
    swap(block.query.weight, Grade::coarse, block.norm.gain);
    swap(block.key.weight, Grade::coarse, block.norm.gain);
    swap(block.value.weight, sensitive, block.norm.gain);
    swap(block.output.weight, Grade::coarse);
  }

  void swap_block(Mlp& block, Grade sensitive) const {
    swap(block.gate.weight, Grade::coarse, block.norm.gain);
    swap(block.up.weight, Grade::coarse, block.norm.gain);
    swap(block.down.weight, sensitive);
  }

  /// The router is small, and its near ties decide much, so it stays as it is.
  void swap_block(Experts& block, Grade sensitive) const {
    if (block.shared) swap_block(block.shared->mlp, sensitive);
    for (Experts::Expert& expert : block.experts) {
      swap(expert.gate, Grade::coarse, block.norm.gain);
      swap(expert.up, Grade::coarse, block.norm.gain);
      swap(expert.down, sensitive);
    }
  }

  void swap_block(LayerEmbeddings& block, Grade /*sensitive*/) const {
    swap(block.tokens, Grade::fine);
  }

  void swap_block(LayerInput& block, Grade /*sensitive*/) const {
    swap(block.gate, Grade::coarse);
    swap(block.down.weight, Grade::coarse);
  }

  /// `gain` is that of the norm through which the matrix reads the residual stream, if it does.
  void swap(Tensor& matrix, Grade grade, const Tensor& gain = {}) const {
    if (matrix.empty() || matrix.columns % 32 != 0) return;
    const NamedFormat named = choose_format(quantize_, grade, matrix.columns);
    const auto quantised = std::make_shared<Quantised>();
    quantised->name = named.name;
    quantised->format = named.format;
    quantised->open = [matrix, named, gain, importance = importance_, blocks = blocks_done_] {
      return quantising_reader(matrix, named.format,
                               gain.empty() ? std::vector<float>(matrix.columns, 1)
                                            : importance->of_columns(blocks, gain));
    };
    matrix = {.rows = matrix.rows, .columns = matrix.columns, .quantised = quantised};
  }

  Model& model_;
  std::string_view quantize_;
  std::shared_ptr<Importance> importance_;
  int blocks_done_ = 0;
};

}  // namespace

void quantise_model(Model& model, std::string_view quantize) {
  if (quantize.empty()) return;
  const auto refuse = [](const std::string& message) {
    throw Error(ErrorCode::invalid_option, message, "quantize");
  };
  if (quantize != "int8" && quantize != "int4") {
    refuse("quantize must be int8 or int4, got " + quote(quantize));
  }
  for (const Tensor* matrix : model.matrices()) {
    if (!matrix->quantised) continue;
    refuse(fmt::format(
        "this checkpoint is already quantised (some of it as {}); leave quantize out, or "
        "give it the 16-bit original",
        matrix->quantised->name));
  }
  ModelQuantiser(model, quantize).run();
}

}  // namespace cria
