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
  }
  config.fail_unsupported(fmt::format("model_type {} is not supported; cria runs {}",
                                      quote(model_type), fmt::join(supported, ", ")));
}

/// What transformers heeds whatever the family.
void check_common_keys(const JsonView& config, const Family& family) {
  const auto classes = config.find<std::vector<std::string>>("architectures");
  if (classes && !classes->empty() && !classes->front().ends_with("ForCausalLM") &&
      classes->front() != family.generating_class) {
    config.fail_unsupported(fmt::format("{} does not generate text; cria runs {}",
                                        quote(classes->front()), family.generating_class));
  }
  require_switches(config, {{"is_causal", true}, {"is_encoder_decoder", false}});
  const std::optional<JsonView> per_layer = config.find("per_layer_config");
  if (per_layer && !per_layer->members().empty()) {
    config.fail_unsupported("per_layer_config is not supported");
  }
}

}  // namespace

Checkpoint read_checkpoint(Source& source, std::string_view quantize) {
  const JsonView config = source.settings();
  const auto model_type = config.require<std::string>("model_type");
  const Family family = find_family(config, model_type);
  check_common_keys(config, family);

  TensorFinder tensors(source, family.prefixes);
  Model model = family.read(config, tensors);
  model.architecture = model_type;
  model.file_format = source.file_format();
  tensors.refuse_unused();
  quantise_model(model, quantize);

  GenerationConfig generation =
      read_generation_config(source.generation_settings(), config, model.vocab_size());
  return {std::move(model), std::move(generation)};
}

}  // namespace cria
