#pragma once

#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "engine/model/blocks.h"

namespace cria {

class Source;

/// How a family's tensor names start.
struct TensorPrefixes {
  std::string_view model = "model.";  ///< Of every name but the head's.
  std::string_view layers = "model.layers.";
};

/// Gives a family its tensors by their names in transformers, however the checkpoint was saved, and
/// notes which were asked for. Each call throws unless the tensor exists with that shape.
class TensorFinder {
 public:
  TensorFinder(Source& source, const TensorPrefixes& prefixes, bool wants_head = true)
      : source_(source), prefixes_(prefixes), wants_head_(wants_head) {}

  /// Overrules what the family says of its head, as a multimodal checkpoint's own settings do.
  void set_tied(bool tied) { tied_ = tied; }

  Tensor matrix(const std::string& name, int rows, int columns);
  Tensor vector(const std::string& name, int size) { return matrix(name, 0, size); }
  /// As in `Source`.
  Tensor stack(const std::string& name, int count, int rows, int columns);

  /// For a tensor that checkpoints name in several ways, or may lack.
  bool has(const std::string& name);
  /// Lets the tensors whose names start so go unused.
  void pass_over(const std::string& prefix);

  /// `module`.weight, and `module`.bias if it is `biased`.
  Linear linear(const std::string& module, int outputs, int inputs, bool biased);
  Norm rms_norm(const std::string& module, int size, float epsilon);
  Norm layer_norm(const std::string& module, int size, float epsilon);

  /// The embedding's table. Of a `tied` pair, the head may be the only one stored.
  Tensor token_table(const std::string& name, int vocab_size, int hidden_size, bool tied);
  /// For `Head::weight`. Empty, whatever is stored, unless the head is wanted.
  Tensor head_weight(const Tensor& token_table, bool tied);

  /// A layer's tensor that the forward pass leaves out would silently change the model.
  void refuse_unused();

 private:
  const std::vector<std::string>& names();
  std::string stored_name(std::string_view name);

  Source& source_;
  TensorPrefixes prefixes_;
  bool wants_head_;
  std::optional<std::vector<std::string>> names_;  // not before the settings have been checked
  std::optional<bool> tied_;
  // What the stored names have in place of `prefixes_.model`, and before the head's.
  std::string model_prefix_;
  std::string head_prefix_;
  std::set<std::string> used_;
};

}  // namespace cria
