#include "engine/hub/model_name.h"

#include <algorithm>

#include "engine/base/parsing.h"
#include "engine/hub/gguf_names.h"
#include "engine/hub/http.h"
#include "engine/hub/names.h"

namespace cria::hub {
namespace {

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::optional<ModelName> parse_tagged_name(std::string_view text) {
  const std::string_view name = text.substr(0, text.find(':'));
  const bool is_tagged = name.size() < text.size();
  const std::string_view tag = is_tagged ? text.substr(name.size() + 1) : "";
  if (!is_repository_name(name) || (is_tagged ? !is_safe_path(tag) : has_gguf_extension(name))) {
    return std::nullopt;
  }
  return ModelName{.repository = std::string(name), .tag = std::string(tag)};
}

/// NAME[:TAG], OWNER/NAME/tree/REVISION, or OWNER/NAME/blob/REVISION/FILE.
std::optional<ModelName> parse_url_path(std::string_view path) {
  path = trim(path.substr(0, path.find_first_of("?#")), "/");
  if (std::optional<ModelName> plain = parse_tagged_name(path)) return plain;

  ModelName name{.repository = std::string(take_field(path, '/'))};
  name.repository.append("/").append(take_field(path, '/'));
  const std::string_view page = take_field(path, '/');
  name.revision = url_unescape(take_field(path, '/'));
  const std::string file = url_unescape(path);
  if (!is_repository_name(name.repository) || name.revision.empty()) return std::nullopt;
  if (page == "tree" && file.empty()) return name;
  if ((page != "blob" && page != "resolve") || !is_safe_path(file)) return std::nullopt;
  if (has_gguf_extension(file)) {
    name.tag = file;
  } else if (!is_safe_name(file)) {
    return std::nullopt;  // a checkpoint in a folder is not the repository's own
  }
  return name;
}

}  // namespace

std::optional<ModelName> parse_model_name(std::string_view text) {
  std::string_view rest = text;
  if (!take_prefix(rest, "https://")) take_prefix(rest, "http://");
  take_prefix(rest, "www.");
  const bool is_url = take_prefix(rest, "huggingface.co/") || take_prefix(rest, "hf.co/");
  return is_url ? parse_url_path(rest) : parse_tagged_name(text);
}

}  // namespace cria::hub
