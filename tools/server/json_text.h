#pragma once

#include <fmt/format.h>

#include <initializer_list>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include "engine/base/json.h"

namespace cria::server {

/// A JSON value that is being written. It is kept as compact text, since a tree of a reply with
/// millions of logprobs would take several times the memory. The default is null. What
/// would grow beyond `kMaxReplyBytes` throws `HttpError`.
class Json {
 public:
  Json() = default;
  Json(std::string_view string);
  Json(const std::string& string) : Json(std::string_view(string)) {}
  Json(const char* string) : Json(std::string_view(string)) {}
  Json(const JsonView& value) : text_(value.text()) {}
  /// A bool, or a finite number.
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Json(Number number) : text_(fmt::format("{}", number)) {}

  /// `text` must be compact JSON.
  static Json verbatim(std::string text) {
    Json json;
    json.text_ = std::move(text);
    return json;
  }
  static Json object(std::initializer_list<std::pair<std::string_view, Json>> members = {});
  static Json array(std::initializer_list<Json> items = {});
  /// Adds a member to an object, without checking that the key is new.
  Json& add(std::string_view key, const Json& value);
  /// Adds an item to an array.
  Json& push(const Json& item);

  [[nodiscard]] const std::string& text() const { return text_; }
  /// With all but ASCII escaped, since some clients split a stream's lines at U+2028 and the like.
  [[nodiscard]] std::string ascii_text() &&;

 private:
  void append(std::string_view prefix, const Json& value);

  std::string text_ = "null";
};

/// An object whose first member is its "type".
inline Json typed(std::string_view type) { return Json::object({{"type", type}}); }

}  // namespace cria::server
