#include "tests/support/tiny_model.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "tests/support/random.h"
#include "tokenizer/unicode.h"

namespace cria::testing {
namespace {

using Json = nlohmann::json;

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::string tokenizer_json(int size) {
  Json vocab;
  char32_t stand_in = 256;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte >= 33 && byte <= 126) || (byte >= 161 && byte != 173);
    std::string piece;
    tokenizer::append_utf8(printable ? byte : stand_in++, piece);
    vocab[piece] = static_cast<int>(byte);
  }
  vocab["<eos>"] = TinyModel::kEos;
  for (int id = TinyModel::kEos + 1; id < size; ++id) vocab[fmt::format("<{}>", id)] = id;

  Json file = Json::parse(R"({
    "added_tokens": [{"id": 256, "content": "<eos>", "special": true, "normalized": false,
                      "lstrip": false, "rstrip": false, "single_word": false}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "decoder": {"type": "ByteLevel"},
    "model": {"type": "BPE", "merges": []}})");
  file["model"]["vocab"] = vocab;
  return file.dump();
}

std::string config_json(const ModelConfig& config) {
  Json json = {{"model_type", config.architecture},
               {"vocab_size", config.vocab_size},
               {"tie_word_embeddings", config.tied_embeddings},
               {"eos_token_id", TinyModel::kEos}};
  if (config.architecture == "gpt2") {
    json["n_embd"] = config.hidden_size;
    json["n_inner"] = config.intermediate_size;
    json["n_layer"] = config.layers;
    json["n_head"] = config.attention.heads;
    json["n_positions"] = config.max_context;
    json["layer_norm_epsilon"] = config.norm_epsilon;
    return json.dump();
  }
  json["hidden_size"] = config.hidden_size;
  json["intermediate_size"] = config.intermediate_size;
  json["num_hidden_layers"] = config.layers;
  json["num_attention_heads"] = config.attention.heads;
  json["num_key_value_heads"] = config.attention.kv_heads;
  json["head_dim"] = config.attention.head_dim;
  json["max_position_embeddings"] = config.max_context;
  json["rms_norm_eps"] = config.norm_epsilon;
  json["rope_theta"] = config.rope.theta;
  json["attention_bias"] = config.output_bias;
  json["mlp_bias"] = config.mlp_bias;
  if (config.rope.scaling == RopeConfig::Scaling::yarn) {
    json["rope_scaling"] = {{"type", "yarn"},
                            {"factor", config.rope.factor},
                            {"original_max_position_embeddings", config.rope.original_context},
                            {"attention_factor", config.rope.attention_factor}};
  }
  for (const int window : config.windows) {
    json["layer_types"].push_back(window > 0 ? "sliding_attention" : "full_attention");
    if (window > 0) json.update({{"use_sliding_window", true}, {"sliding_window", window}});
  }
  return json.dump();
}

Tensor tensor_of(const TinyModel::Stored& stored) {
  const auto values = std::make_shared<std::vector<float>>(stored.values);
  return {{values, reinterpret_cast<const std::byte*>(values->data())},
          Dtype::f32,
          std::max(stored.rows, 1),
          stored.columns};
}

}  // namespace

ModelConfig tiny_config() {
  return {.vocab_size = 301,
          .hidden_size = 72,
          .intermediate_size = 88,
          .layers = 2,
          .attention = {3, 1, 64},
          .max_context = 512,
          .norm_epsilon = 1e-5F};
}

ModelConfig tiny_qwen3_config() {
  ModelConfig config = tiny_config();
  config.architecture = "qwen3";
  config.attention = {4, 2, 64};
  config.rope = {.scaling = RopeConfig::Scaling::yarn,
                 .factor = 4,
                 .original_context = 128,
                 .attention_factor = 1.25};
  config.head_norms = config.qkv_bias = config.output_bias = true;
  config.windows = {37, 0};
  return config;
}

ModelConfig tiny_mistral_config() {
  ModelConfig config = tiny_config();
  config.architecture = "mistral";
  config.attention = {1, 1, 128};
  config.windows = {133, 133};
  return config;
}

ModelConfig tiny_gpt2_config() {
  ModelConfig config = tiny_config();
  config.architecture = "gpt2";
  config.hidden_size = 128;
  config.attention = {2, 2, 64};
  config.norm = ModelConfig::Norm::layer;
  config.activation = ModelConfig::Activation::gelu;
  config.tied_embeddings = config.learned_positions = true;
  config.qkv_bias = config.output_bias = config.mlp_bias = true;
  return config;
}

TinyModel::TinyModel(const ModelConfig& shape) : config(shape), tokenizer_size(shape.vocab_size) {
  Random random(7);
  assemble_checkpoint(config, [&](const std::string& name, int rows, int columns) {
    // Large enough that attention and the logits are far from flat.
    const float deviation = 1.5F / std::sqrt(static_cast<float>(columns));
    tensors[name] = {rows, columns,
                     rows == 0 ? random.values(columns, 0.2F, name.ends_with("bias") ? 0 : 1)
                               : random.values(static_cast<size_t>(rows) * columns, deviation)};
    return tensor_of(tensors[name]);
  });
}

Checkpoint TinyModel::checkpoint() const {
  Checkpoint built = assemble_checkpoint(
      config, [&](const std::string& name, int, int) { return tensor_of(tensors.at(name)); });
  built.generation.eos_tokens = {kEos};
  return built;
}

std::string TinyModel::safetensors(Dtype dtype, int header_padding) const {
  const std::map<Dtype, std::string> names = {
      {Dtype::f32, "F32"}, {Dtype::f16, "F16"}, {Dtype::bf16, "BF16"}};
  Json header = {{"__metadata__", {{"format", "pt"}}}};
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    const size_t start = data.size();
    data +=
        dtype == Dtype::f32 ? bytes_of(tensor.values) : bytes_of(narrow_all(tensor.values, dtype));
    header[name] = {
        {"dtype", names.at(dtype)},
        {"shape", tensor.rows == 0 ? Json{tensor.columns} : Json{tensor.rows, tensor.columns}},
        {"data_offsets", {start, data.size()}}};
  }
  std::string text = header.dump();
  text.resize(round_up(static_cast<int>(text.size()), 8) + header_padding, ' ');
  return bytes_of<uint64_t>({text.size()}) + text + data;
}

const std::filesystem::path& TinyModel::save(Dtype dtype) {
  folder.write("config.json", config_json(config));
  folder.write("model.safetensors", safetensors(dtype));
  folder.write("tokenizer.json", tokenizer_json(tokenizer_size));
  return folder.path();
}

void TinyModel::patch(const std::string& file, const std::string& json) const {
  Json contents = Json::parse(read_file(folder.path() / file));
  contents.merge_patch(Json::parse(json));
  folder.write(file, contents.dump());
}

}  // namespace cria::testing
