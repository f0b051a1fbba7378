#include "engine/base/request_id.h"

#include "engine/base/json.h"

namespace cria::json {
namespace {

/// Takes a whole string, or else one character, off the front of `json`.
std::string_view take_piece(std::string_view& json) {
  size_t size = 1;
  if (json.front() == '"') {
    while (json.at(size) != '"') size += json[size] == '\\' ? 2 : 1;
    ++size;
  }
  const std::string_view piece = json.substr(0, size);
  json.remove_prefix(size);
  return piece;
}

/// `key` has its quotes, and may have escapes.
bool spells_id(std::string_view key) {
  if (key.find('\\') == std::string_view::npos) return key == R"("id")";
  const JsonDocument document(key, ErrorCode::invalid_request);
  return document.root().as<std::string_view>() == "id";
}

}  // namespace

std::string without_white_space(std::string_view json) {
  std::string compact;
  while (!json.empty()) {
    const std::string_view piece = take_piece(json);
    if (piece.find_first_not_of(" \t\r\n") == 0) compact += piece;
  }
  return compact;
}

std::string id_as_written(std::string_view object) {
  std::string_view last_string;
  std::string_view value;  // from its start to the object's end, once the key has been met
  for (int depth = 0; !object.empty();) {
    const std::string_view rest = object;
    const std::string_view piece = take_piece(object);
    if (depth == 1 && !value.empty() && (piece == "," || piece == "}")) {
      return without_white_space(value.substr(0, value.size() - rest.size()));
    }
    if (depth == 1 && piece == ":" && spells_id(last_string)) value = object;
    if (piece.front() == '"') last_string = piece;
    if (piece == "{" || piece == "[") ++depth;
    if (piece == "}" || piece == "]") --depth;
  }
  return {};
}

}  // namespace cria::json
