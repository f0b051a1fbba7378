#pragma once

#include <boost/json/value.hpp>

#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "engine/base/json.h"
#include "tools/server/json_text.h"

namespace cria::server {

/// Throws `Error` unless the body is JSON.
JsonDocument parse_body(std::string_view body);

// These throw `Error` if there are too many.
std::vector<JsonView> items_of(const JsonView& array);
std::vector<std::pair<std::string_view, JsonView>> members_of(const JsonView& object);

/// Throws for an object of a "type" that the server cannot honour.
[[noreturn]] void refuse_type(const JsonView& object, std::string_view reason);

/// Of a request's id, which every event of its stream repeats.
inline constexpr size_t kMaxIdBytes = 1024;

/// An object in a request, on its way from the client's API to cria's own keys. A route takes out
/// the keys that it deals with, and sets cria's in their place. A null counts as absent. Every
/// failure names the key. The document must outlive this object.
class Fields {
 public:
  /// `name` is the object's path in the body, such as `messages[2]`. With no object, it is empty.
  explicit Fields(const std::optional<JsonView>& object, std::string name = {});
  /// The whole of a `body`, which must outlive this object too.
  Fields(const JsonDocument& document, std::string_view body) : Fields(document.root()) {
    body_ = body;
  }

  /// Whether the client gave the key, or it has been set.
  [[nodiscard]] bool has(std::string_view key) const;

  // These see only what the client gave.

  [[nodiscard]] std::optional<JsonView> peek(std::string_view key) const;
  [[nodiscard]] bool holds(std::string_view key, const boost::json::value& value) const;
  std::optional<JsonView> take(std::string_view key);
  /// `T` is any type of `JsonView::as`.
  template <class T>
  std::optional<T> take(std::string_view key) {
    const std::optional<JsonView> value = take(key);
    return value ? std::optional<T>(value->as<T>()) : std::nullopt;
  }
  /// The body's "id", spelled as the client did.
  std::optional<Json> take_id();
  /// Empty if the key is absent.
  Fields take_object(std::string_view key) { return Fields(take(key), path_of(key)); }
  /// Drops keys that make no difference to the output.
  void ignore(std::initializer_list<std::string_view> keys);
  /// Drops all keys but these, which are sorted.
  void ignore_all_but(std::span<const std::string> keys);
  /// Refuses a key that the server cannot honour, unless its value is empty or a `harmless` one.
  void refuse(std::string_view key, std::initializer_list<boost::json::value> harmless = {});
  void refuse_the_rest() const;
  [[noreturn]] void fail(std::string_view key, std::string_view problem) const;

  /// Replaces any value that the key had.
  void set(std::string_view key, Json value);
  /// Sets `key`, which must be absent, to the value that the client's key `source` stands for.
  void translate(std::string_view source, std::string_view key, Json value);
  /// Gives `source` its other name. The client may use both if their values agree. `key` is kept
  /// by reference.
  void rename(std::string_view source, std::string_view key);
  /// The other's keys replace those that the client gave. One that has been set here stays twice,
  /// so that cria's parser refuses it.
  void merge(Fields other);
  void drop_nulls();
  [[nodiscard]] Json json() const;

 private:
  [[nodiscard]] std::string path_of(std::string_view key) const;

  std::string name_;
  std::string_view body_;
  std::vector<std::pair<std::string_view, JsonView>> given_;
  std::vector<std::pair<std::string, Json>> set_;
};

}  // namespace cria::server
