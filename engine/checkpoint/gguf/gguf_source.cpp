#include "engine/checkpoint/gguf/gguf_source.h"

#include <optional>
#include <utility>

#include "engine/checkpoint/gguf/settings.h"
#include "engine/checkpoint/gguf/stored_tensors.h"
#include "engine/checkpoint/gguf/tensor_names.h"
#include "tokenizer/gguf.h"

namespace cria {
namespace {

class GgufSource final : public Source {
 public:
  GgufSource(GgufFile first, OpenGgufPart open_part)
      : first_(std::make_shared<const GgufFile>(std::move(first))),
        open_part_(std::move(open_part)) {
    gguf::require_first_part(*first_);
  }

  [[nodiscard]] std::string name() const override { return first_->name(); }
  [[nodiscard]] std::string file_format() const override { return "gguf"; }

  JsonView settings() override { return weights().settings.root(); }

  JsonView generation_settings() override {
    if (!generation_)
      generation_ = gguf::read_generation_settings(*first_, read_stop_tokens(*first_));
    return generation_->root();
  }

  std::optional<EmbeddingConfig> embedding_config() override {
    return gguf::read_embedding_config(*first_);
  }

  std::vector<std::string> tensor_names() override { return weights().tensors.names(); }

  Tensor tensor(const std::string& name, int rows, int columns) override {
    return weights().tensors.locate(name, rows, columns);
  }

  Tensor stack(const std::string& name, int count, int rows, int columns) override {
    return weights().tensors.locate_stack(name, count, rows, columns);
  }

  TextModel text_model(std::string_view chat_template) override {
    return read_text_model(*first_, chat_template);
  }

 private:
  /// These go together, since some settings are known only from the tensors, and the reverse.
  struct Weights {
    JsonDocument settings;
    gguf::RenamedTensors tensors;
  };

  const Weights& weights() {
    if (weights_) return *weights_;
    const Family family = gguf::find_family(*first_);
    const gguf::StoredTensors stored = gguf::read_parts(first_, open_part_);
    JsonDocument settings = gguf::read_settings(*first_, family, stored);
    gguf::RenamedTensors tensors(name(), family, gguf::read_layer_heads(gguf::Keys(*first_)),
                                 stored);
    return weights_.emplace(Weights{std::move(settings), std::move(tensors)});
  }

  std::shared_ptr<const GgufFile> first_;
  OpenGgufPart open_part_;
  std::optional<Weights> weights_;
  std::optional<JsonDocument> generation_;
};

}  // namespace

std::unique_ptr<Source> open_gguf_source(GgufFile first, OpenGgufPart open_part) {
  return std::make_unique<GgufSource>(std::move(first), std::move(open_part));
}

}  // namespace cria
