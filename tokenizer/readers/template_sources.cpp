#include "tokenizer/readers/template_sources.h"

#include <string_view>
#include <utility>

#include "tokenizer/readers/files.h"

namespace cria::tokenizer {
namespace {

constexpr std::pair<const char*, const char*> kTemplateFiles[] = {
    {"default", "chat_template.jinja"}, {"tool_use", "additional_chat_templates/tool_use.jinja"}};
constexpr std::pair<const char*, const char*> kLlamaTokens[] = {
    {"bos_token", "<s>"}, {"eos_token", "</s>"}, {"unk_token", "<unk>"}};

std::string read_template_file(const std::filesystem::path& path, std::string_view name) {
  try {
    return read_whole_file(path, kMaxJsonBytes);
  } catch (const Error& error) {
    // A server passes this message to its clients, who should not learn where the folder is.
    std::string message = error.what();
    if (const size_t at = message.find(path.string()); at != std::string::npos) {
      message.replace(at, path.string().size(), name);
    }
    throw Error(ErrorCode::invalid_checkpoint, message);
  }
}

/// `entry` is one template, or a list of named ones. It replaces none that is there already.
void add_configured_templates(JsonView entry, TemplateSources& sources) {
  const auto add = [&](const std::string& name, JsonView text) {
    sources.templates.try_emplace(
        name, TemplateSources::Source{"the chat template in tokenizer_config.json",
                                      text.as<std::string>()});
  };
  if (entry.is(JsonView::Kind::string)) {
    if (!entry.as<std::string_view>().empty()) add("default", entry);
    return;
  }
  const std::vector<JsonView> list = entry.items();
  for (const JsonView& named : list) {
    const auto name = named.require<std::string>("name");
    if (name == "default" || name == "tool_use") add(name, named.at("template"));
  }
  if (!list.empty() && !sources.templates.contains("default")) {
    entry.fail("none of the templates is named \"default\"");
  }
}

/// Where the processor of a model that also takes images used to keep the template.
void add_processor_template(const std::filesystem::path& folder, TemplateSources& sources) {
  constexpr const char* kFile = "chat_template.json";
  if (!is_present(folder / kFile)) return;
  const JsonDocument file = JsonDocument::of_file(read_template_file(folder / kFile, kFile), kFile);
  sources.templates["default"] = {kFile, file.root().require<std::string>("chat_template")};
}

void add_templates(const std::filesystem::path& folder, const TokenizerConfig& config,
                   TemplateSources& sources) {
  for (const auto& [name, file] : kTemplateFiles) {
    const std::filesystem::path path = folder / file;
    if (is_present(path)) sources.templates[name] = {file, read_template_file(path, file)};
  }
  if (!sources.templates.contains("default") && config.document) {
    try {
      const std::optional<JsonView> entry = config.document->root().find("chat_template");
      if (entry) add_configured_templates(*entry, sources);
    } catch (const Error& error) {
      throw with_place("tokenizer_config.json", error);
    }
  }
  if (!sources.templates.contains("default")) add_processor_template(folder, sources);
}

}  // namespace

TemplateSources read_template_sources(const std::filesystem::path& folder,
                                      const TokenizerConfig& config) {
  TemplateSources sources{.special_tokens = config.spellings};
  // transformers' Llama and Tekken tokenizers have these unless the config names others, or null.
  if (config.is_llama_class || is_present(folder / "tokenizer.model") ||
      is_present(folder / "tekken.json")) {
    for (const auto& [role, token] : kLlamaTokens) {
      const bool is_stated = config.document && config.document->root().find_including_null(role);
      if (!is_stated) sources.special_tokens.try_emplace(role, token);
    }
  }
  try {
    add_templates(folder, config, sources);
  } catch (const Error& error) {
    sources.failure = error;
  }
  return sources;
}

}  // namespace cria::tokenizer
