#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/temp_folder.h"
#include "tools/bench/model_shape.h"

namespace cria::testing {

using bench::ModelShape;

/// No size is a multiple of any tile.
ModelShape tiny_shape();
/// A Qwen3 with all that it can have: biases, head norms, yarn, and a window on its first layer.
ModelShape tiny_qwen3_shape();
/// A Mistral whose window is wider than the GPU's chunks of keys.
ModelShape tiny_mistral_shape();
ModelShape tiny_gpt2_shape();

/// A model with random weights that every dtype holds exactly. Ids 0 to 255 are the bytes, the
/// next is EOS, and the rest read "<257>" and so on.
class TinyModel {
 public:
  static constexpr Token kEos = 256;

  struct Stored {
    int rows;  ///< 0 for a vector.
    int columns;
    std::vector<float> values;
  };

  /// Settings of one layer that no config.json of a Llama can state.
  struct LayerAttention {
    HeadShape heads;
    std::optional<double> scale;
    double soft_cap = 0;
    int rotated = 0;  ///< As `Rope::dimensions`.
  };

  explicit TinyModel(ModelShape wanted = tiny_shape());

  /// Gives the layer new weights to suit. It shows in `checkpoint`, and cannot be saved.
  void set_attention(int layer, const LayerAttention& attention);
  [[nodiscard]] LayerAttention attention_of(int layer) const;

  [[nodiscard]] Checkpoint checkpoint() const;

  /// Saves it as transformers would, and returns the folder.
  const std::filesystem::path& save(Dtype dtype = Dtype::bf16);

  /// `header_padding` spaces follow the header, which moves the data off its alignment.
  [[nodiscard]] std::string safetensors(Dtype dtype, int header_padding = 0) const;

  /// Applies a JSON merge patch to a saved file.
  void patch(const std::string& file, const std::string& json) const;

  ModelShape shape;
  std::map<std::string, Stored> tensors;
  int tokenizer_size;
  TempFolder folder;

 private:
  std::map<int, LayerAttention> own_attention_;
};

}  // namespace cria::testing
