#include "engine/checkpoint/checkpoint.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "engine/checkpoint/families/family.h"
#include "engine/checkpoint/quantise/quantise_model.h"
#include "engine/checkpoint/source.h"

namespace cria {
namespace {

Family find_family(const JsonView& config, std::string_view model_type) {
  std::vector<std::string_view> supported;
  for (const auto describe : families::kAll) {
    Family family = describe();
    if (std::ranges::count(family.model_types, model_type) > 0) return family;
    supported.insert(supported.end(), family.model_types.begin(), family.model_types.end());
    std::ranges::copy(family.multimodal_types, std::back_inserter(supported));
  }
  config.fail_unsupported(fmt::format("model_type {} is not supported{}; cria runs {}",
                                      quote(model_type), note_if_encoder(model_type),
                                      fmt::join(supported, ", ")));
}

struct TextSettings {
  JsonView config;
  std::string model_type;
  bool is_multimodal = false;
};

/// Those of the text model, which in a multimodal checkpoint are under text_config.
TextSettings find_text_settings(const JsonView& whole) {
  const auto model_type = whole.require<std::string>("model_type");
  for (const auto describe : families::kAll) {
    const Family family = describe();
    const auto found = std::ranges::find(family.multimodal_types, model_type);
    if (found == family.multimodal_types.end()) continue;
    const JsonView text = whole.at("text_config");
    const std::string usual(family.model_types[found - family.multimodal_types.begin()]);
    return {text, text.find<std::string>("model_type").value_or(usual), true};
  }
  return {whole, model_type};
}

/// transformers loads any class as the generating one. Those that are "For" another task were not
/// trained to predict text, but a bare one such as GPT2Model may have been, if its head is tied.
bool may_generate(std::string_view class_name) {
  const size_t task = class_name.rfind("For");
  return task == std::string_view::npos || class_name.substr(task).starts_with("ForCausalLM") ||
         class_name.ends_with("ForConditionalGeneration");
}

/// What transformers heeds whatever the family.
void check_common_keys(const JsonView& config, const Family& family) {
  const auto classes = config.find<std::vector<std::string>>("architectures");
  if (classes && !classes->empty() && !may_generate(classes->front())) {
    config.fail_unsupported(fmt::format("{} does not generate text; cria runs {}",
                                        quote(classes->front()), family.generating_class));
  }
  require_switches(config, {{"is_causal", true}, {"is_encoder_decoder", false}});
  const std::optional<JsonView> per_layer = config.find("per_layer_config");
  if (per_layer && !family.reads_per_layer_config && !per_layer->members().empty()) {
    config.fail_unsupported("per_layer_config is not supported");
  }
}

/// An embedding model often keeps its family's `model_type`, and yet lets each token see the whole
/// text. Its own code may do that too, with nothing in its settings to say so.
void refuse_bidirectional(const JsonView& config) {
  require_switches(config, {{"use_bidirectional_attention", false}});
  for (const std::string& name : config.find<std::vector<std::string>>("architectures")
                                     .value_or(std::vector<std::string>())) {
    if (name.find("Bidirectional") != std::string::npos || name.ends_with("BiModel")) {
      config.fail_unsupported(quote(name) + " has bidirectional attention, which is not supported");
    }
  }
  const std::optional<JsonView> classes = config.find("auto_map");
  if (const auto own = classes ? classes->find<std::string>("AutoModel") : std::nullopt) {
    config.fail_unsupported(
        fmt::format("auto_map names the model's own code, {}, which cria cannot run and which may "
                    "have bidirectional attention",
                    quote(*own)));
  }
}

void make_pooled(Model& model, EmbeddingConfig& config) {
  model.head.pools = true;
  model.max_context = std::min(model.max_context, config.max_tokens);
  config.hidden_size = model.hidden_size();
  int& dimensions = config.defaults.dimensions;
  if (dimensions == 0 || dimensions > config.hidden_size) dimensions = config.hidden_size;
}

}  // namespace

Checkpoint read_checkpoint(Source& source, std::string_view quantize, int max_context) {
  const JsonView whole = source.settings();
  const auto [config, model_type, is_multimodal] = find_text_settings(whole);
  const Family family = find_family(config, model_type);
  check_common_keys(whole, family);
  if (is_multimodal) check_common_keys(config, family);

  std::optional<EmbeddingConfig> embedding = source.embedding_config();
  if (embedding) refuse_bidirectional(config);

  TensorFinder tensors(source, family.prefixes, /*wants_head=*/!embedding);
  if (is_multimodal) tensors.set_tied(whole.find<bool>("tie_word_embeddings").value_or(true));
  Model model = family.read(config, tensors);
  if (max_context > model.max_context) model.use_long_context();
  if (embedding) make_pooled(model, *embedding);
  model.architecture = model_type;
  model.file_format = source.file_format();
  tensors.refuse_unused();
  quantise_model(model, quantize);
  if (embedding) return {std::move(model), {}, std::move(embedding)};

  const JsonView with_eos = whole.find("eos_token_id") ? whole : config;
  GenerationConfig generation =
      read_generation_config(source.generation_settings(), with_eos, model.vocab_size());
  return {std::move(model), std::move(generation)};
}

}  // namespace cria
