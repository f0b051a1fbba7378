// Ministral 3 and Devstral 2: Mistral with queries that grow with their position.

#include <boost/json/value.hpp>

#include "engine/checkpoint/families/llama_reader.h"
#include "engine/checkpoint/gguf/keys.h"

namespace cria::families {
namespace {

QueryGrowth read_growth(const JsonView& config) {
  const std::optional<JsonView> rope = find_rope_settings(config);
  if (!rope) config.fail("rope_parameters is missing");
  if (rope->find<double>("llama_4_scaling_beta").value_or(0) == 0) return {};
  return {static_cast<float>(read_positive(*rope, "llama_4_scaling_beta")),
          read_size(*rope, "original_max_position_embeddings", kMaxContext)};
}

Model read_ministral3(const JsonView& config, TensorFinder& tensors) {
  const LlamaReader reader(
      config, tensors, {.context = 262144, .kv_heads = 8, .head_dim = 128, .norm_epsilon = 1e-5});
  const QueryGrowth growth = read_growth(config);
  const std::vector<int> windows = read_windows(
      config, reader.layer_count(), config.find("sliding_window").has_value(), /*first_sliding=*/0);
  return reader.model([&](int layer) {
    Attention attention = reader.attention(layer, {});
    attention.query_growth = growth;
    attention.window = windows[layer];
    return Layer{attention, reader.mlp(layer, /*biased=*/false)};
  });
}

/// Mistral Small 3 has this architecture too, with neither key.
void add_ministral3_rope(const gguf::Keys& keys, boost::json::object& config) {
  boost::json::value& stated = config["rope_scaling"];
  if (stated.is_null()) stated = {{"rope_type", "default"}};
  boost::json::object& rope = stated.as_object();
  rope["llama_4_scaling_beta"] = keys.number("attention.temperature_scale").value_or(0);
  rope["mscale"] = 1;
  rope["mscale_all_dim"] = keys.number("rope.scaling.yarn_log_multiplier").value_or(0);
}

}  // namespace

Family ministral3() {
  GgufLayout gguf = llama_gguf_layout("mistral3");
  gguf.interleaves_heads = true;
  gguf.has_windows = true;
  gguf.own_keys = {"attention.temperature_scale", "rope.scaling.yarn_log_multiplier"};
  gguf.adjust = add_ministral3_rope;
  return {{"ministral3"}, "Ministral3ForCausalLM", read_ministral3, {}, gguf};
}

}  // namespace cria::families
