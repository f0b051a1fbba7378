#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/json.h"
#include "engine/checkpoint/embedding_config.h"
#include "engine/model/tensor.h"
#include "tokenizer/text_model.h"

namespace cria {

/// Where a model comes from. Whatever its files, it speaks as transformers does: the keys of
/// config.json, and transformers' names for tensors. Each part is read when first asked for, so a
/// source that lacks one still gives the others. Views last as long as the source; tensors outlive
/// it.
class Source {
 public:
  virtual ~Source() = default;

  /// For messages.
  [[nodiscard]] virtual std::string name() const = 0;

  [[nodiscard]] virtual std::string file_format() const { return "safetensors"; }

  virtual JsonView settings() = 0;
  /// The keys of generation_config.json.
  virtual JsonView generation_settings() = 0;
  /// Set if it is an embedding model.
  virtual std::optional<EmbeddingConfig> embedding_config() { return std::nullopt; }

  /// Sorted.
  virtual std::vector<std::string> tensor_names() = 0;
  /// Located and not read. Throws unless it exists with this shape. `rows` is 0 for a vector.
  virtual Tensor tensor(const std::string& name, int rows, int columns) = 0;
  /// The same for `count` matrices in one tensor, which it gives one below another.
  virtual Tensor stack(const std::string& name, int count, int rows, int columns) {
    return tensor(name, count * rows, columns);
  }
  /// Whether a tensor for which the model has no place may be passed over: it could not change the
  /// result, or the checkpoint disowns it.
  virtual bool is_filler(const std::string& /*name*/) { return false; }

  /// The tokenizer and the chat template, or `chat_template` in its place unless that is empty.
  virtual TextModel text_model(std::string_view chat_template) = 0;
};

/// `path` is a Hugging Face checkpoint's folder, or a GGUF file (the first part, if it is split).
std::unique_ptr<Source> open_source(const std::filesystem::path& path);

}  // namespace cria
