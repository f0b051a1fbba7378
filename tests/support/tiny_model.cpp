#include "tests/support/tiny_model.h"

#include <boost/json/parse.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "engine/base/json_writer.h"
#include "tests/support/random.h"
#include "tokenizer/unicode.h"

namespace cria::testing {
namespace {

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(T)};
}

std::string tokenizer_json(int size) {
  boost::json::object vocab;
  char32_t stand_in = 256;
  for (char32_t byte = 0; byte < 256; ++byte) {
    const bool printable = (byte >= 33 && byte <= 126) || (byte >= 161 && byte != 173);
    std::string piece;
    tokenizer::append_utf8(printable ? byte : stand_in++, piece);
    vocab[piece] = static_cast<int>(byte);
  }
  vocab["<eos>"] = TinyModel::kEos;
  for (int id = TinyModel::kEos + 1; id < size; ++id) vocab[fmt::format("<{}>", id)] = id;

  boost::json::value file = boost::json::parse(R"({
    "added_tokens": [{"id": 256, "content": "<eos>", "special": true, "normalized": false,
                      "lstrip": false, "rstrip": false, "single_word": false}],
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
    "decoder": {"type": "ByteLevel"},
    "model": {"type": "BPE", "merges": []}})");
  file.at("model").as_object()["vocab"] = vocab;
  return write_json(file);
}

/// RFC 7386: objects are merged, null removes, and anything else replaces.
void merge_patch(boost::json::value& target, const boost::json::value& patch) {
  if (!patch.is_object()) {
    target = patch;
    return;
  }
  boost::json::object& members = target.is_object() ? target.get_object() : target.emplace_object();
  for (const auto& member : patch.get_object()) {
    merge_patch(members[member.key()], member.value());
    if (member.value().is_null()) members.erase(member.key());
  }
}

Tensor tensor_of(const TinyModel::Stored& stored) {
  const auto values = std::make_shared<std::vector<float>>(stored.values);
  return {{values, reinterpret_cast<const std::byte*>(values->data())},
          Dtype::f32,
          std::max(stored.rows, 1),
          stored.columns};
}

}  // namespace

ModelShape tiny_shape() {
  return {.vocab_size = 301,
          .hidden_size = 72,
          .intermediate_size = 88,
          .layers = 2,
          .attention = {3, 1, 64},
          .max_context = 512};
}

ModelShape tiny_qwen3_shape() {
  ModelShape shape = tiny_shape();
  shape.architecture = "qwen3";
  shape.attention = {4, 2, 64};
  shape.rope = {.scaling = Rope::Scaling::yarn,
                .factor = 4,
                .original_context = 128,
                .attention_factor = 1.25};
  shape.attention_bias = true;
  shape.windows = {37, 0};
  return shape;
}

ModelShape tiny_mistral_shape() {
  ModelShape shape = tiny_shape();
  shape.architecture = "mistral";
  shape.attention = {1, 1, 128};
  shape.windows = {133, 133};
  return shape;
}

ModelShape tiny_gpt2_shape() {
  ModelShape shape = tiny_shape();
  shape.architecture = "gpt2";
  shape.hidden_size = 128;
  shape.attention = {2, 2, 64};
  shape.tied_embeddings = true;
  return shape;
}

TinyModel::TinyModel(ModelShape wanted)
    : shape(std::move(wanted)), tokenizer_size(shape.vocab_size) {
  Random random(7);
  bench::made_up_checkpoint(
      config_json(shape), [&](const std::string& name, int rows, int columns) {
        // Large enough that attention and the logits are far from flat.
        const float deviation = 1.5F / std::sqrt(static_cast<float>(columns));
        tensors[name] = {rows, columns,
                         rows == 0 ? random.values(columns, 0.2F, name.ends_with("bias") ? 0 : 1)
                                   : random.values(static_cast<size_t>(rows) * columns, deviation)};
        return tensor_of(tensors[name]);
      });
}

void TinyModel::set_attention(int layer, const LayerAttention& attention) {
  own_attention_[layer] = attention;
  ModelShape wanted = shape;
  wanted.attention = attention.heads;
  for (const auto& [name, tensor] : TinyModel(wanted).tensors) {
    if (name.starts_with(fmt::format("model.layers.{}.self_attn", layer))) tensors[name] = tensor;
  }
}

TinyModel::LayerAttention TinyModel::attention_of(int layer) const {
  return own_attention_.contains(layer) ? own_attention_.at(layer)
                                        : LayerAttention{shape.attention};
}

Checkpoint TinyModel::checkpoint() const {
  Checkpoint built = bench::made_up_checkpoint(
      config_json(shape),
      [&](const std::string& name, int, int) { return tensor_of(tensors.at(name)); });
  for (const auto& [layer, own] : own_attention_) {
    auto& block = std::get<Attention>(built.model.layers.at(layer).front());
    block.heads = own.heads;
    block.score_multiplier = own.scale;
    block.soft_cap = own.soft_cap;
    block.rope.value().dimensions = own.rotated;
  }
  built.generation.eos_tokens = {kEos};
  return built;
}

std::string TinyModel::safetensors(Dtype dtype, int header_padding) const {
  const std::map<Dtype, std::string> names = {
      {Dtype::f32, "F32"}, {Dtype::f16, "F16"}, {Dtype::bf16, "BF16"}};
  boost::json::object header = {{"__metadata__", boost::json::object{{"format", "pt"}}}};
  std::string data;
  for (const auto& [name, tensor] : tensors) {
    const size_t start = data.size();
    data +=
        dtype == Dtype::f32 ? bytes_of(tensor.values) : bytes_of(narrow_all(tensor.values, dtype));
    boost::json::array sizes(1, tensor.columns);
    if (tensor.rows > 0) sizes.insert(sizes.begin(), tensor.rows);
    header[name] = {
        {"dtype", names.at(dtype)}, {"shape", sizes}, {"data_offsets", {start, data.size()}}};
  }
  std::string text = write_json(header);
  text.resize(round_up(static_cast<int>(text.size()), 8) + header_padding, ' ');
  return bytes_of<uint64_t>({text.size()}) + text + data;
}

const std::filesystem::path& TinyModel::save(Dtype dtype) {
  folder.write("config.json", config_json(shape));
  patch("config.json", fmt::format(R"({{"eos_token_id": {}}})", kEos));
  folder.write("model.safetensors", safetensors(dtype));
  folder.write("tokenizer.json", tokenizer_json(tokenizer_size));
  return folder.path();
}

void TinyModel::patch(const std::string& file, const std::string& json) const {
  boost::json::value contents = boost::json::parse(read_file(folder.path() / file));
  merge_patch(contents, boost::json::parse(json));
  folder.write(file, write_json(contents));
}

}  // namespace cria::testing
