#include "tests/support/tiny_model.h"

#include <fmt/core.h>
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

TinyModel::TinyModel(const ModelConfig& shape) : config(shape), tokenizer_size(shape.vocab_size) {
  Random random(7);
  assemble_checkpoint(config, [&](const std::string& name, int rows, int columns) {
    // Large enough that attention and the logits are far from flat.
    const float deviation = 1.5F / std::sqrt(static_cast<float>(columns));
    tensors[name] = {rows, columns,
                     rows == 0 ? random.values(columns, 0.2F, 1)
                               : random.values(static_cast<size_t>(rows) * columns, deviation)};
    return Tensor();
  });
}

Checkpoint TinyModel::checkpoint() const {
  Checkpoint built =
      assemble_checkpoint(config, [&](const std::string& name, int rows, int columns) {
        const auto values = std::make_shared<std::vector<float>>(tensors.at(name).values);
        return Tensor{{values, reinterpret_cast<const std::byte*>(values->data())},
                      Dtype::f32,
                      std::max(rows, 1),
                      columns};
      });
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
  folder.write("config.json", Json{{"model_type", "llama"},
                                   {"vocab_size", config.vocab_size},
                                   {"hidden_size", config.hidden_size},
                                   {"intermediate_size", config.intermediate_size},
                                   {"num_hidden_layers", config.layers},
                                   {"num_attention_heads", config.attention.heads},
                                   {"num_key_value_heads", config.attention.kv_heads},
                                   {"head_dim", config.attention.head_dim},
                                   {"max_position_embeddings", config.max_context},
                                   {"rms_norm_eps", config.norm_epsilon},
                                   {"rope_theta", config.rope.theta},
                                   {"tie_word_embeddings", config.tied_embeddings},
                                   {"eos_token_id", kEos}}
                                  .dump());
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
