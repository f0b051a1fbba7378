#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include "cria/error.h"
#include "tokenizer/readers/tokenizer_config.h"

namespace cria::tokenizer {

/// A checkpoint's chat templates, not yet parsed, and the special tokens that they may name.
struct TemplateSources {
  struct Source {
    std::string origin;  ///< For messages, such as "chat_template.jinja".
    std::string text;
  };

  std::map<std::string, Source> templates;            ///< "default" and "tool_use", if they exist.
  std::map<std::string, std::string> special_tokens;  ///< Such as "bos_token" to "<s>".
  /// Why the templates could not be read. It is kept for later, since only chats need them.
  std::optional<Error> failure;

  /// Makes `text` the only template, unless it is empty.
  void replace_with(std::string_view text) {
    if (text.empty()) return;
    templates = {{"default", {"chat_template", std::string(text)}}};
    failure.reset();
  }
};

TemplateSources read_template_sources(const std::filesystem::path& folder,
                                      const TokenizerConfig& config);

}  // namespace cria::tokenizer
