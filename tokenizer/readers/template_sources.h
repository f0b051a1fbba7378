#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>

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
};

TemplateSources read_template_sources(const std::filesystem::path& folder,
                                      const TokenizerConfig& config);

}  // namespace cria::tokenizer
