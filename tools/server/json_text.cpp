#include "tools/server/json_text.h"

#include <algorithm>

#include "engine/base/json_writer.h"
#include "engine/base/utf8.h"
#include "tools/server/message.h"

namespace cria::server {
namespace {

bool is_printable_ascii(char c) { return c >= ' ' && c <= '~'; }

std::string string_literal(std::string_view string) {
  // Nearly every key and token needs no escape.
  const auto is_plain = [](char c) { return is_printable_ascii(c) && c != '"' && c != '\\'; };
  if (!std::ranges::all_of(string, is_plain)) return write_json_string(string);
  return std::string(1, '"').append(string).append(1, '"');
}

}  // namespace

Json::Json(std::string_view string) : text_(string_literal(string)) {}

Json Json::object(std::initializer_list<std::pair<std::string_view, Json>> members) {
  Json object;
  object.text_ = "{}";
  for (const auto& [key, value] : members) object.add(key, value);
  return object;
}

Json Json::array(std::initializer_list<Json> items) {
  Json array;
  array.text_ = "[]";
  for (const Json& item : items) array.push(item);
  return array;
}

void Json::append(std::string_view prefix, const Json& value) {
  require_reply_size(text_.size() + prefix.size() + value.text_.size());
  const char bracket = text_.back();
  text_.pop_back();
  if (text_.size() > 1) text_ += ',';
  text_.append(prefix).append(value.text_) += bracket;
}

Json& Json::add(std::string_view key, const Json& value) {
  append(string_literal(key) + ':', value);
  return *this;
}

Json& Json::push(const Json& item) {
  append("", item);
  return *this;
}

std::string Json::ascii_text() && {
  if (std::ranges::all_of(text_, is_printable_ascii)) return std::move(text_);
  std::string out;
  out.reserve(text_.size());
  const auto escape = [&](uint32_t unit) { out += fmt::format("\\u{:04x}", unit); };
  for (size_t offset = 0;;) {
    const size_t start = offset;
    while (offset < text_.size() && is_printable_ascii(text_[offset])) ++offset;
    out.append(text_, start, offset - start);
    require_reply_size(out.size());
    if (offset == text_.size()) return out;
    const char32_t character = next_character(text_, offset);
    if (character < 0x10000) {
      escape(character);
    } else {  // a UTF-16 surrogate pair
      escape(0xD800 + ((character - 0x10000) >> 10));
      escape(0xDC00 + (character & 0x3FF));
    }
  }
}

}  // namespace cria::server
