#include "engine/checkpoint/checkpoint.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <set>

#include "cria/error.h"
#include "engine/base/json_object.h"
#include "engine/checkpoint/safetensors.h"

namespace cria {
namespace {

constexpr const char* kLmHead = "lm_head.weight";

NormTensors get_norm(const ModelConfig& config, const TensorSource& source,
                     const std::string& name) {
  NormTensors norm{source(name + ".weight", 0, config.hidden_size)};
  if (config.norm == ModelConfig::Norm::layer) {
    norm.shift = source(name + ".bias", 0, config.hidden_size);
  }
  return norm;
}

LayerTensors get_llama_layer(const ModelConfig& config, const TensorSource& source) {
  const int hidden = config.hidden_size;
  const HeadShape& heads = config.attention;
  const auto linear = [&](const std::string& name, int outputs, int inputs, bool biased) {
    return LinearTensors{source(name + ".weight", outputs, inputs),
                         biased ? source(name + ".bias", 0, outputs) : Tensor()};
  };
  const auto head_gain = [&](const char* name) {
    return config.head_norms ? source(name, 0, heads.head_dim) : Tensor();
  };
  return {
      .attention_norm = get_norm(config, source, "input_layernorm"),
      .query = linear("self_attn.q_proj", heads.q_width(), hidden, config.qkv_bias),
      .key = linear("self_attn.k_proj", heads.kv_width(), hidden, config.qkv_bias),
      .value = linear("self_attn.v_proj", heads.kv_width(), hidden, config.qkv_bias),
      .output = linear("self_attn.o_proj", hidden, heads.q_width(), config.output_bias),
      .query_gain = head_gain("self_attn.q_norm.weight"),
      .key_gain = head_gain("self_attn.k_norm.weight"),
      .mlp_norm = get_norm(config, source, "post_attention_layernorm"),
      .gate = linear("mlp.gate_proj", config.intermediate_size, hidden, config.mlp_bias),
      .up = linear("mlp.up_proj", config.intermediate_size, hidden, config.mlp_bias),
      .down = linear("mlp.down_proj", hidden, config.intermediate_size, config.mlp_bias),
  };
}

/// GPT-2 stores [inputs][outputs], with the queries, keys and values side by side.
LayerTensors get_gpt2_layer(const ModelConfig& config, const TensorSource& source) {
  const int hidden = config.hidden_size;
  const auto linear = [&](const std::string& name, int outputs, int inputs) {
    return LinearTensors{columns_as_rows(source(name + ".weight", inputs, outputs), 0, outputs),
                         source(name + ".bias", 0, outputs)};
  };
  const Tensor qkv = source("attn.c_attn.weight", hidden, 3 * hidden);
  const Tensor qkv_bias = source("attn.c_attn.bias", 0, 3 * hidden);
  const auto third = [&](int index) {
    return LinearTensors{columns_as_rows(qkv, index * hidden, hidden),
                         slice(qkv_bias, index * hidden, hidden)};
  };
  return {
      .attention_norm = get_norm(config, source, "ln_1"),
      .query = third(0),
      .key = third(1),
      .value = third(2),
      .output = linear("attn.c_proj", hidden, hidden),
      .mlp_norm = get_norm(config, source, "ln_2"),
      .up = linear("mlp.c_fc", config.intermediate_size, hidden),
      .down = linear("mlp.c_proj", hidden, config.intermediate_size),
  };
}

/// How a family names its tensors.
struct Layout {
  std::string_view prefix;  ///< Of every name but the head's.
  std::string_view layers;
  const char* embedding;
  const char* positions;
  const char* final_norm;
  LayerTensors (*get_layer)(const ModelConfig&, const TensorSource&);
};

Layout layout_of(const ModelConfig& config) {
  if (config.architecture == "gpt2") {
    return {"transformer.",           "transformer.h.",   "transformer.wte.weight",
            "transformer.wpe.weight", "transformer.ln_f", get_gpt2_layer};
  }
  return {"model.", "model.layers.", "model.embed_tokens.weight",
          nullptr,  "model.norm",    get_llama_layer};
}

/// Older files hold RoPE's frequencies and GPT-2's causal mask, which are not weights.
bool is_buffer(std::string_view name) {
  return name.ends_with(".inv_freq") || name.ends_with(".attn.bias") ||
         name.ends_with(".attn.masked_bias");
}

std::array<const LinearTensors*, 7> linears_of(const LayerTensors& layer) {
  return {&layer.query, &layer.key, &layer.value, &layer.output,
          &layer.gate,  &layer.up,  &layer.down};
}

/// A layer's tensor that the forward pass leaves out would silently change the model.
void refuse_unused(const std::filesystem::path& folder, const TensorFiles& files,
                   const std::string& layers, const std::set<std::string>& used) {
  for (const std::string& name : files.names()) {
    if (name.starts_with(layers) && !used.contains(name) && !is_buffer(name)) {
      throw Error(ErrorCode::unsupported,
                  fmt::format("{}: the weights hold {}, for which config.json has no place",
                              folder.string(), quote(name)));
    }
  }
}

}  // namespace

std::vector<const Tensor*> Checkpoint::matrices() const {
  std::vector<const Tensor*> all = {&embedding, &positions};
  for (const LayerTensors& layer : layers) {
    for (const LinearTensors* linear : linears_of(layer)) all.push_back(&linear->weight);
  }
  if (!tied()) all.push_back(&lm_head);
  std::erase_if(all, [](const Tensor* matrix) { return matrix->empty(); });
  return all;
}

int64_t Checkpoint::parameters() const {
  const auto size = [](const NormTensors& norm) { return norm.gain.size() + norm.shift.size(); };
  size_t count = size(final_norm);
  for (const LayerTensors& layer : layers) {
    count += size(layer.attention_norm) + size(layer.mlp_norm);
    count += layer.query_gain.size() + layer.key_gain.size();
    for (const LinearTensors* linear : linears_of(layer)) count += linear->bias.size();
  }
  for (const Tensor* matrix : matrices()) count += matrix->size();
  return static_cast<int64_t>(count);
}

Checkpoint assemble_checkpoint(const ModelConfig& config, const TensorSource& source) {
  const int hidden = config.hidden_size;
  const Layout layout = layout_of(config);
  Checkpoint checkpoint{.config = config};
  checkpoint.embedding = source(layout.embedding, config.vocab_size, hidden);
  if (config.learned_positions) {
    checkpoint.positions = source(layout.positions, config.max_context, hidden);
  }
  for (int index = 0; index < config.layers; ++index) {
    checkpoint.layers.push_back(
        layout.get_layer(config, [&](const std::string& name, int rows, int columns) {
          return source(fmt::format("{}{}.{}", layout.layers, index, name), rows, columns);
        }));
  }
  checkpoint.final_norm = get_norm(config, source, layout.final_norm);
  checkpoint.lm_head =
      config.tied_embeddings ? checkpoint.embedding : source(kLmHead, config.vocab_size, hidden);
  return checkpoint;
}

Checkpoint open_checkpoint(const std::filesystem::path& folder) {
  std::error_code ignored;
  if (!std::filesystem::is_directory(folder, ignored)) {
    throw Error(ErrorCode::not_found,
                fmt::format("{} is not a checkpoint folder", folder.string()));
  }
  if (std::filesystem::exists(folder / "adapter_config.json", ignored)) {
    throw Error(ErrorCode::unsupported,
                fmt::format("{}: PEFT adapters (adapter_config.json) are not supported; merge it "
                            "into the weights, or give a folder without it to run the base model",
                            folder.string()));
  }
  const ModelConfig config = read_model_config(folder);
  const TensorFiles files(folder);

  // A model saved without its head, as the original GPT-2 was, has no prefix to its names.
  const Layout layout = layout_of(config);
  const auto prefixed = [&](std::string_view name) { return name.starts_with(layout.prefix); };
  const bool bare = std::ranges::none_of(files.names(), prefixed);
  const auto stored = [&](std::string_view name) {
    return std::string(name.substr(bare && prefixed(name) ? layout.prefix.size() : 0));
  };
  // Of a tied pair, either may be the only one stored.
  const bool head_only = config.tied_embeddings && !files.contains(stored(layout.embedding)) &&
                         files.contains(kLmHead);
  std::set<std::string> used;
  Checkpoint checkpoint =
      assemble_checkpoint(config, [&](const std::string& wanted, int rows, int columns) {
        const std::string name = head_only && wanted == layout.embedding ? kLmHead : stored(wanted);
        used.insert(name);
        return rows == 0 ? files.vector(name, columns) : files.matrix(name, rows, columns);
      });
  refuse_unused(folder, files, stored(layout.layers), used);
  // If both are stored and differ, transformers unties them.
  if (config.tied_embeddings && !head_only && files.contains(kLmHead)) {
    const Tensor head = files.matrix(kLmHead, config.vocab_size, config.hidden_size);
    if (!same_contents(head, checkpoint.embedding)) checkpoint.lm_head = head;
  }
  checkpoint.generation = read_generation_config(folder, config.vocab_size);
  return checkpoint;
}

Dtype choose_dtype(const Checkpoint& checkpoint, std::string_view requested,
                   const LoadProgress& progress) {
  const auto all_fit_f16 = [&] {
    return std::ranges::all_of(checkpoint.matrices(), [&](const Tensor* matrix) {
      progress(0);
      return fits_f16(*matrix);
    });
  };
  if (requested == "bf16") return Dtype::bf16;
  if (requested == "f16") {
    if (all_fit_f16()) return Dtype::f16;
    throw Error(ErrorCode::invalid_option, "dtype f16 cannot hold this model's weights; use bf16");
  }
  if (requested != "auto") {
    throw Error(ErrorCode::invalid_option,
                fmt::format("dtype must be auto, bf16 or f16, got {}", quote(requested)));
  }
  if (checkpoint.layers.front().query.weight.dtype == Dtype::bf16) return Dtype::bf16;
  return all_fit_f16() ? Dtype::f16 : Dtype::bf16;
}

}  // namespace cria
