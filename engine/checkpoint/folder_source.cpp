#include <fmt/format.h>

#include <optional>
#include <set>
#include <utility>

#include "engine/checkpoint/gguf/gguf_source.h"
#include "engine/checkpoint/packed/packed_modules.h"
#include "engine/checkpoint/safetensors.h"
#include "engine/checkpoint/source.h"
#include "tokenizer/folder.h"

namespace cria {
namespace {

void refuse_packed_weight(const TensorFiles& files, const std::string& name) {
  const StoredTensor* codes = find_packed_codes(files, name);
  if (codes == nullptr || files.find(name) != nullptr) return;
  codes->fail(
      "is quantised, as by AWQ, GPTQ or compressed-tensors, but config.json has no "
      "quantization_config to say how; use the config.json that was saved with these weights");
}

/// A folder as transformers saves it.
class FolderSource final : public Source {
 public:
  explicit FolderSource(std::filesystem::path folder) : folder_(std::move(folder)) {}

  [[nodiscard]] std::string name() const override { return folder_.string(); }

  JsonView settings() override {
    if (!config_) {
      JsonDocument config = read_config();
      read_packing(config.root());
      config_ = std::move(config);
    }
    return config_->root();
  }

  JsonView generation_settings() override {
    if (!has("generation_config.json")) return settings();
    if (!generation_) generation_ = JsonDocument::read(folder_ / "generation_config.json");
    return generation_->root();
  }

  std::optional<EmbeddingConfig> embedding_config() override {
    return read_sentence_transformer(folder_);
  }

  std::vector<std::string> tensor_names() override {
    const TensorFiles& stored = files();
    return packing_ ? unpacked_names(stored, *packing_) : stored.names();
  }

  Tensor tensor(const std::string& name, int rows, int columns) override {
    const TensorFiles& stored = files();
    if (rows == 0) return stored.vector(name, columns);
    if (!packing_) refuse_packed_weight(stored, name);
    if (!packing_ || !is_packed(stored, *packing_, name)) return stored.matrix(name, rows, columns);
    // GPT-2's Conv1D modules are asked for as [inputs][outputs], and packed like any other.
    const bool conv1d = settings().find<std::string>("model_type") == "gpt2" &&
                        name.find(".c_") != std::string::npos;
    return conv1d ? transposed(packed_weight(stored, *packing_, name, columns, rows))
                  : packed_weight(stored, *packing_, name, rows, columns);
  }

  Tensor stack(const std::string& name, int count, int rows, int columns) override {
    const StoredTensor& stored = files().at(name);
    stored.require_shape({count, rows, columns});
    return stored.floats(count * rows, columns);
  }

  bool is_filler(const std::string& name) override {
    // People drop a model's last layers by taking them out of the index, and not of the shards.
    const StoredTensor* stored = files().find(name);
    if (stored == nullptr) stored = find_packed_codes(files(), name);
    if (stored != nullptr && !stored->is_listed) return true;
    return scales_activations(name) || is_zero_bias(files(), name);
  }

  TextModel text_model(std::string_view chat_template) override {
    return read_text_model(folder_, chat_template);
  }

 private:
  [[nodiscard]] bool has(const char* file) const {
    std::error_code ignored;
    return std::filesystem::exists(folder_ / file, ignored);
  }

  /// Refuses a folder from which transformers would load other weights than these.
  [[nodiscard]] JsonDocument read_config() const {
    if (has("adapter_config.json")) {
      throw Error(ErrorCode::unsupported,
                  fmt::format("{}: PEFT adapters (adapter_config.json) are not supported; merge it "
                              "into the weights, or give a folder without it to run the base model",
                              name()));
    }
    JsonDocument config = JsonDocument::read(folder_ / "config.json");
    const std::string weights =
        has("model.safetensors") ? "model.safetensors" : "model.safetensors.index.json";
    if (config.root().find<std::string>("transformers_weights").value_or(weights) != weights) {
      config.root().fail_unsupported("transformers_weights names another file than " + weights);
    }
    return config;
  }

  /// Older tools keep their settings under another key, or in a file of their own.
  void read_packing(const JsonView& config) {
    using Method = PackingConfig::Method;
    for (const char* key : {"quantization_config", "compression_config"}) {
      const std::optional<JsonView> stated = config.find(key);
      if (stated && !packing_) packing_ = read_packing_config(*stated);
    }
    for (const auto& [file, method] : {std::pair("quantize_config.json", Method::gptq),
                                       std::pair("quant_config.json", Method::awq)}) {
      if (packing_ || !has(file)) continue;
      const JsonDocument stated = JsonDocument::read(folder_ / file);
      packing_ = read_packing_config(stated.root(), method);
    }
  }

  const TensorFiles& files() {
    if (files_) return *files_;
    if (has("config.json")) settings();
    files_.emplace(folder_, packing_ ? packing_->other_file : "");
    if (packing_) present_stacks_as_modules(*files_);
    return *files_;
  }

  std::filesystem::path folder_;
  std::optional<JsonDocument> config_;
  std::optional<JsonDocument> generation_;
  std::optional<PackingConfig> packing_;  // read with the config
  std::optional<TensorFiles> files_;
};

void refuse_folder_of_ggufs(const std::filesystem::path& folder) {
  std::error_code ignored;
  if (std::filesystem::exists(folder / "config.json", ignored) ||
      std::filesystem::exists(folder / "tokenizer.json", ignored) ||
      std::filesystem::exists(folder / "tokenizer.model", ignored)) {
    return;
  }
  std::set<std::filesystem::path> files;
  for (const auto& entry : std::filesystem::directory_iterator(folder, ignored)) {
    if (entry.path().extension() == ".gguf") files.insert(entry.path());
  }
  if (files.empty()) return;
  throw Error(
      ErrorCode::not_found,
      fmt::format("{} has no config.json; to run a GGUF file, give its own path, such as {}",
                  folder.string(), files.begin()->string()));
}

}  // namespace

std::unique_ptr<Source> open_source(const std::filesystem::path& path) {
  std::error_code ignored;
  // Whatever its name, since Ollama and the Hub's cache name their files by a hash.
  if (std::filesystem::is_regular_file(path, ignored)) {
    return open_gguf_source(GgufFile(path), [](const std::string& part) { return GgufFile(part); });
  }
  if (!std::filesystem::is_directory(path, ignored)) {
    throw Error(ErrorCode::not_found,
                fmt::format("{} is not a checkpoint folder or a GGUF file", path.string()));
  }
  refuse_folder_of_ggufs(path);
  return std::make_unique<FolderSource>(path);
}

}  // namespace cria
