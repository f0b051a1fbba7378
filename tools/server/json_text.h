#pragma once

// The server only moves JSON about: from a client's request to cria's parser, and from a result to
// the client. So values stay text, which keeps their keys in order and costs linear time.

#include <fmt/format.h>

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace cria::server {

/// One JSON value, as text with no space between its tokens.
class Json {
 public:
  Json() = default;
  /// All but ASCII is escaped, since some clients split a stream's lines at U+2028 and the like.
  Json(std::string_view string);
  Json(const std::string& string) : Json(std::string_view(string)) {}
  Json(const char* string) : Json(std::string_view(string)) {}
  /// A bool, or a finite number.
  template <class Number>
    requires std::is_arithmetic_v<Number>
  Json(Number number) : text_(fmt::format("{}", number)) {}

  static Json from_text(std::string text);
  static Json object(std::initializer_list<std::pair<std::string_view, Json>> members = {});
  static Json array(std::initializer_list<Json> items = {});
  /// To an object, without looking whether it has the key.
  Json& add(std::string_view key, const Json& value);
  /// To an array.
  Json& push(const Json& item);

  [[nodiscard]] const std::string& text() const { return text_; }
  [[nodiscard]] bool is_null() const { return text_ == "null"; }
  [[nodiscard]] bool is_array() const { return text_.front() == '['; }
  [[nodiscard]] bool is_object() const { return text_.front() == '{'; }
  /// Of an array.
  [[nodiscard]] std::vector<Json> items() const;

  bool operator==(const Json&) const = default;

 private:
  void append(std::string_view prefix, const Json& value);

  std::string text_ = "null";
};

/// An object in a request, from which keys are taken as they are dealt with. A null counts as
/// absent. A failure is an `HttpError` or an `Error` that names the key.
class Fields {
 public:
  /// `name` is the object's own key, or empty for the body.
  explicit Fields(std::string_view text, std::string name = {});

  [[nodiscard]] const Json& peek(std::string_view key) const;
  [[nodiscard]] bool has(std::string_view key) const { return !peek(key).is_null(); }
  Json take(std::string_view key);
  std::optional<bool> take_bool(std::string_view key);
  std::optional<double> take_number(std::string_view key);
  std::optional<int64_t> take_integer(std::string_view key);
  std::optional<std::string> take_string(std::string_view key);
  /// Empty if the key is absent.
  Fields take_object(std::string_view key);

  /// Drops keys that make no difference to the output.
  void ignore(std::initializer_list<std::string_view> keys);
  /// Refuses a key that we cannot honour, unless it is empty or has a value that asks for nothing.
  void refuse(std::string_view key, std::initializer_list<Json> harmless = {});
  void refuse_the_rest() const;
  [[noreturn]] void fail(std::string_view key, std::string_view problem) const;

  /// Replaces any value that the key had.
  void set(std::string_view key, Json value);
  /// Gives `key`, which must be absent, the value that the client's key `source` stands for.
  void translate(std::string_view source, std::string_view key, Json value);
  /// A key that both have stays twice, for cria's parser to refuse.
  void merge(Fields other);
  void drop_nulls();
  [[nodiscard]] Json json() const;

 private:
  [[nodiscard]] std::string path_of(std::string_view key) const;

  std::string name_;
  std::vector<std::pair<std::string, Json>> members_;
};

}  // namespace cria::server
