#include "engine/grammar/validation/valijson_input.h"

#include <vector>

namespace cria::grammar {
namespace {

JsonDocument read_part(std::string_view text) {
  return {text, ErrorCode::invalid_request, {}, JsonDocument::RepeatedKeys::refuse, kKeptDepth};
}

/// Cuts the text at every multiple of `kKeptDepth` levels and reads each part, so that all of it is
/// checked with a bounded stack. Returns the outermost part.
JsonDocument read_top_levels(std::string_view text) {
  std::vector<std::string> parts(1);  // those that have not ended, the outermost first
  size_t depth = 0;
  const auto is_at_cut = [&] { return depth > 0 && depth % kKeptDepth == 0; };
  bool is_in_string = false;
  bool is_escaped = false;
  for (const char byte : text) {
    if (!is_in_string && (byte == '[' || byte == '{')) {
      if (is_at_cut()) parts.emplace_back();
      ++depth;
    }
    parts.back() += byte;
    if (!is_in_string && (byte == ']' || byte == '}') && depth > 0) {
      --depth;
      if (is_at_cut()) {
        read_part(parts.back());
        parts.pop_back();
        parts.back() += " 0 ";
      }
    }
    if (byte == '"' && !is_escaped) is_in_string = !is_in_string;
    is_escaped = byte == '\\' && !is_escaped;
  }
  return read_part(parts.front());  // which is unfinished if other parts are left
}

}  // namespace

std::string swap_nul(std::string_view text) {
  std::string swapped(text);
  for (char& byte : swapped) byte = byte == '\0' ? '\xFF' : byte == '\xFF' ? '\0' : byte;
  return swapped;
}

boost::json::value to_valijson(JsonView value) {
  using Kind = JsonView::Kind;
  boost::json::value copy;
  if (value.is(Kind::object)) {
    boost::json::object& members = copy.emplace_object();
    for (const auto& [key, member] : value.members()) members[swap_nul(key)] = to_valijson(member);
  } else if (value.is(Kind::array)) {
    boost::json::array& items = copy.emplace_array();
    for (const JsonView item : value.items()) items.push_back(to_valijson(item));
  } else if (value.is(Kind::string)) {
    copy.emplace_string() = swap_nul(value.as<std::string_view>());
  } else if (value.raw().is_uint64()) {
    copy = value.as<double>();
  } else {
    copy = value.raw();
  }
  return copy;
}

std::optional<boost::json::value> read_for_valijson(std::string_view text) {
  try {
    const JsonDocument document = read_top_levels(text);
    return to_valijson(document.root());
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace cria::grammar
