#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace cria::hub {

/// A model on the Hub, as its user names it.
struct ModelName {
  std::string repository;
  std::string tag;       ///< A GGUF's type or file; may be empty.
  std::string revision;  ///< Empty unless a URL gives it. Not yet checked.
};

/// Takes "owner/name[:TAG]", alone or after the Hub's host, and the URL of a repository's page, of
/// a revision's, or of a file's. Nothing for any other text.
std::optional<ModelName> parse_model_name(std::string_view text);

}  // namespace cria::hub
