// sentence-transformers is the specification. modules.json lists a pipeline, of which cria runs a
// Transformer, a Pooling and perhaps a Normalize, each with a file of settings.

#include <boost/json/value.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "engine/base/json_writer.h"
#include "engine/checkpoint/embedding_config.h"
#include "tokenizer/readers/files.h"

namespace cria {
namespace {

/// A file that is absent leaves every setting at its default.
JsonDocument read_optional(const std::filesystem::path& path) {
  return tokenizer::is_present(path) ? JsonDocument::read(path) : JsonDocument::of_file("{}");
}

bool is_among(std::string_view key, std::initializer_list<std::string_view> keys) {
  return std::ranges::count(keys, key) > 0;
}

/// Refuses a string that is stated and is not `built`.
void require_text(const JsonView& settings, std::string_view key, std::string_view built) {
  const auto stated = settings.find<std::string_view>(key).value_or(built);
  if (stated == built) return;
  settings.fail_unsupported(
      fmt::format("{} {} is not supported, only {}", key, quote(stated), quote(built)));
}

void refuse_keys_besides(const JsonView& settings, std::initializer_list<std::string_view> known) {
  for (const auto& [key, value] : settings.members()) {
    if (value.is(JsonView::Kind::null) || is_among(key, known)) continue;
    settings.fail_unsupported(quote(key) + " is not supported");
  }
}

/// The folders of the modules after the Transformer.
std::vector<std::filesystem::path> read_pipeline(const JsonView& modules) {
  constexpr std::array<std::string_view, 3> kClasses = {".Transformer", ".Pooling", ".Normalize"};
  constexpr const char* kBuilt = "cria runs a Transformer, a Pooling and then perhaps a Normalize";
  std::vector<std::filesystem::path> folders;
  for (const JsonView& module : modules.items()) {
    // The classes have moved between releases, and kept their names.
    const auto type = module.require<std::string_view>("type");
    if (folders.size() == kClasses.size() || !type.starts_with("sentence_transformers.") ||
        !type.ends_with(kClasses[folders.size()])) {
      modules.fail_unsupported(
          fmt::format("the module {} is not supported here; {}", quote(type), kBuilt));
    }
    if (folders.empty()) require_text(module, "path", "");
    const std::filesystem::path& folder = folders.emplace_back(module.require<std::string>("path"));
    if (folder.is_absolute() || std::ranges::count(folder, "..") > 0) {
      module.at("path").reject("must name a folder inside the checkpoint's");
    }
  }
  if (folders.size() < 2) modules.fail_unsupported(fmt::format("it has no Pooling; {}", kBuilt));
  return {folders.begin() + 1, folders.end()};
}

void read_pooling(const JsonView& settings, EmbeddingConfig& config) {
  // Older releases have a switch for each mode.
  constexpr std::pair<const char*, const char*> kSwitches[] = {
      {"pooling_mode_cls_token", "cls"},
      {"pooling_mode_max_tokens", "max"},
      {"pooling_mode_mean_tokens", "mean"},
      {"pooling_mode_mean_sqrt_len_tokens", "mean_sqrt_len_tokens"},
      {"pooling_mode_weightedmean_tokens", "weightedmean"},
      {"pooling_mode_lasttoken", "lasttoken"}};
  std::vector<std::string> switched_on;
  for (const auto& [key, mode] : kSwitches) {
    if (read_switch(settings, key)) switched_on.emplace_back(mode);
  }
  const auto modes = settings.find<std::vector<std::string>>("pooling_mode").value_or(switched_on);
  const std::string mode = modes.empty() ? "mean" : fmt::to_string(fmt::join(modes, " with "));
  if (mode != "mean" && mode != "lasttoken") {
    settings.fail_unsupported(
        fmt::format("the pooling mode {} is not supported, only lasttoken or mean", quote(mode)));
  }
  config.defaults.pooling = mode == "mean" ? kMeanPooling : kLastTokenPooling;
  config.pools_prompt = settings.find<bool>("include_prompt").value_or(true);
}

/// From tokenizer_config.json, or the arguments that override it.
void read_tokenizer_limits(const JsonView& settings, EmbeddingConfig& config) {
  config.max_tokens = read_length(settings, "model_max_length", config.max_tokens);
  if (const auto side = settings.find<std::string_view>("truncation_side")) {
    config.truncation_side = side == "left" ? TruncationSide::left : TruncationSide::right;
  }
}

/// The arguments with which transformers loads the model, its config and its tokenizer.
void read_loading_arguments(const JsonView& settings, EmbeddingConfig& config) {
  for (const char* key : {"model_args", "model_kwargs", "config_args", "config_kwargs"}) {
    if (const std::optional<JsonView> arguments = settings.find(key)) {
      refuse_keys_besides(*arguments, {"attn_implementation", "dtype", "torch_dtype",
                                       "trust_remote_code", "use_cache"});
    }
  }
  for (const char* key : {"tokenizer_args", "processor_kwargs"}) {
    if (const std::optional<JsonView> arguments = settings.find(key)) {
      refuse_keys_besides(
          *arguments, {"model_max_length", "padding_side", "truncation_side", "trust_remote_code"});
      read_tokenizer_limits(*arguments, config);
    }
  }
}

/// A model that takes messages is given every text as one.
void read_modalities(const JsonView& settings, EmbeddingConfig& config) {
  const std::optional<JsonView> processing = settings.find("processing_kwargs");
  if (processing) refuse_keys_besides(*processing, {"chat_template"});
  const std::optional<JsonView> modalities = settings.find("modality_config");
  if (!modalities) return;
  const std::optional<JsonView> message = modalities->find("message");
  const JsonView modality = message ? *message : modalities->at("text");
  require_text(modality, "method", "forward");
  require_text(modality, "method_output_name", "last_hidden_state");
  if (!message) return;

  boost::json::object variables{{"add_generation_prompt", false}};
  if (const auto stated = processing ? processing->find("chat_template") : std::nullopt) {
    for (const auto& [key, value] : stated->members()) {
      if (is_among(key, {"chat_template", "continue_final_message", "max_length", "padding",
                         "restore_suffix", "truncation"})) {
        stated->fail_unsupported(quote(key) + " is not supported");
      }
      variables[key] = value.raw();
    }
  }
  config.chat_template_kwargs = write_json(variables);
}

void read_transformer(const JsonView& settings, EmbeddingConfig& config) {
  refuse_keys_besides(settings, {"config_args", "config_kwargs", "do_lower_case", "max_seq_length",
                                 "modality_config", "model_args", "model_kwargs",
                                 "module_output_name", "processing_kwargs", "processor_kwargs",
                                 "tokenizer_args", "transformer_task", "unpad_inputs"});
  require_switches(settings, {{"do_lower_case", false}});
  require_text(settings, "transformer_task", "feature-extraction");
  require_text(settings, "module_output_name", "token_embeddings");
  config.max_tokens = read_length(settings, "max_seq_length", config.max_tokens);
  read_loading_arguments(settings, config);
  read_modalities(settings, config);
}

void read_prompts(const JsonView& settings, EmbeddingInfo& defaults) {
  defaults.prompts = {{"query", ""}, {"document", ""}};
  if (const std::optional<JsonView> prompts = settings.find("prompts")) {
    for (const auto& [name, text] : prompts->members()) {
      defaults.prompts[std::string(name)] = prompts->find<std::string>(name).value_or("");
    }
  }
  defaults.default_prompt_name = settings.find<std::string>("default_prompt_name");
  if (defaults.default_prompt_name && !defaults.prompts.contains(*defaults.default_prompt_name)) {
    settings.at("default_prompt_name").reject("must name one of the prompts");
  }
}

}  // namespace

std::optional<EmbeddingConfig> read_sentence_transformer(const std::filesystem::path& folder) {
  if (!tokenizer::is_present(folder / "modules.json")) return std::nullopt;
  const JsonDocument whole = read_optional(folder / "config_sentence_transformers.json");
  // A reranker such as Qwen3's is a generating model, whose modules only pick out two logits.
  if (whole.root().find<std::string_view>("model_type") == "CrossEncoder") return std::nullopt;
  require_text(whole.root(), "model_type", "SentenceTransformer");

  const JsonDocument modules = JsonDocument::read(folder / "modules.json");
  const std::vector<std::filesystem::path> folders = read_pipeline(modules.root());
  const JsonDocument pooling = JsonDocument::read(folder / folders[0] / "config.json");
  const JsonDocument tokenizer = read_optional(folder / "tokenizer_config.json");
  const JsonDocument transformer = read_optional(folder / "sentence_bert_config.json");

  EmbeddingConfig config;
  read_pooling(pooling.root(), config);
  read_tokenizer_limits(tokenizer.root(), config);
  read_transformer(transformer.root(), config);
  read_prompts(whole.root(), config.defaults);
  if (whole.root().find("truncate_dim")) {
    config.defaults.dimensions = read_size(whole.root(), "truncate_dim", kMaxWidth);
  }
  config.defaults.normalize = folders.size() > 1;
  if (config.defaults.normalize) {
    const JsonDocument normalize = read_optional(folder / folders[1] / "config.json");
    require_text(normalize.root(), "module_input_name", "sentence_embedding");
    require_text(normalize.root(), "module_output_name", "sentence_embedding");
  }
  return config;
}

}  // namespace cria
