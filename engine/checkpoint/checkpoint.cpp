#include "engine/checkpoint/checkpoint.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <set>

#include "cria/error.h"
#include "engine/checkpoint/safetensors.h"
#include "engine/json_object.h"

namespace cria {
namespace {

constexpr const char* kEmbedding = "model.embed_tokens.weight";
constexpr const char* kLmHead = "lm_head.weight";

bool same_contents(const Tensor& a, const Tensor& b) {
  return a.dtype == b.dtype &&
         std::memcmp(a.data.get(), b.data.get(), a.size() * size_of(a.dtype)) == 0;
}

/// A layer's tensor that the forward pass leaves out would silently change the model.
void refuse_unused(const std::filesystem::path& folder, const TensorFiles& files,
                   const std::set<std::string>& used) {
  for (const std::string& name : files.names()) {
    if (name.starts_with("model.layers.") && !used.contains(name) && !name.ends_with(".inv_freq")) {
      throw Error(ErrorCode::unsupported,
                  fmt::format("{}: the weights hold {}, for which config.json has no place",
                              folder.string(), quote(name)));
    }
  }
}

}  // namespace

std::vector<const Tensor*> Checkpoint::matrices() const {
  std::vector<const Tensor*> all = {&embedding};
  for (const LayerTensors& layer : layers) {
    all.insert(all.end(), {&layer.query, &layer.key, &layer.value, &layer.output, &layer.gate,
                           &layer.up, &layer.down});
  }
  if (!tied()) all.push_back(&lm_head);
  return all;
}

int64_t Checkpoint::parameters() const {
  size_t count = (2 * layers.size() + 1) * config.hidden_size;  // the norms
  for (const Tensor* matrix : matrices()) count += matrix->size();
  return static_cast<int64_t>(count);
}

Checkpoint assemble_checkpoint(const ModelConfig& config, const TensorSource& source) {
  const int hidden = config.hidden_size;
  const HeadShape& heads = config.attention;
  Checkpoint checkpoint{.config = config};
  checkpoint.embedding = source(kEmbedding, config.vocab_size, hidden);
  for (int index = 0; index < config.layers; ++index) {
    const auto get = [&](const char* name, int rows, int columns) {
      return source(fmt::format("model.layers.{}.{}.weight", index, name), rows, columns);
    };
    checkpoint.layers.push_back({
        .attention_norm = get("input_layernorm", 0, hidden),
        .query = get("self_attn.q_proj", heads.q_width(), hidden),
        .key = get("self_attn.k_proj", heads.kv_width(), hidden),
        .value = get("self_attn.v_proj", heads.kv_width(), hidden),
        .output = get("self_attn.o_proj", hidden, heads.q_width()),
        .mlp_norm = get("post_attention_layernorm", 0, hidden),
        .gate = get("mlp.gate_proj", config.intermediate_size, hidden),
        .up = get("mlp.up_proj", config.intermediate_size, hidden),
        .down = get("mlp.down_proj", hidden, config.intermediate_size),
    });
  }
  checkpoint.final_norm = source("model.norm.weight", 0, hidden);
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
  const ModelConfig config = read_model_config(folder);
  const TensorFiles files(folder);

  // Of a tied pair, either may be the only one stored.
  const bool head_only =
      config.tied_embeddings && !files.contains(kEmbedding) && files.contains(kLmHead);
  std::set<std::string> used;
  Checkpoint checkpoint =
      assemble_checkpoint(config, [&](const std::string& name, int rows, int columns) {
        used.insert(name);
        if (rows == 0) return files.vector(name, columns);
        return files.matrix(head_only && name == kEmbedding ? kLmHead : name, rows, columns);
      });
  refuse_unused(folder, files, used);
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
  if (checkpoint.layers.front().query.dtype == Dtype::bf16) return Dtype::bf16;
  return all_fit_f16() ? Dtype::f16 : Dtype::bf16;
}

}  // namespace cria
