#pragma once

// The one reader of JSON from outside: requests, schemas and a checkpoint's files. Boost.JSON holds
// the document. No locale affects it.

#include <boost/json/fwd.hpp>

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "cria/error.h"
#include "engine/base/quote.h"

namespace cria {

// Each is several times what a tokenizer of 256,000 tokens needs. Readers may recurse to the depth.
inline constexpr size_t kMaxJsonBytes = size_t{128} << 20;
inline constexpr size_t kMaxJsonValues = size_t{8} << 20;
inline constexpr size_t kMaxJsonDepth = 64;

struct JsonContents;

/// A value inside a `JsonDocument`, which must outlive it. Asking for the wrong type throws an
/// `Error` that names the document and the value's path. The path is also the error's parameter,
/// unless the document is a file.
class JsonView {
 public:
  /// An `integer` was written with no point or exponent, and fits 64 bits.
  enum class Kind { null, boolean, integer, real, string, array, object };

  [[nodiscard]] Kind kind() const;
  [[nodiscard]] bool is(Kind wanted) const { return kind() == wanted; }
  [[nodiscard]] bool is_number() const { return is(Kind::integer) || is(Kind::real); }

  /// `T` is bool, int, int64_t, uint64_t, double, std::string or std::string_view, or a vector of
  /// int, uint64_t, double or std::string. 64.0 serves as an integer, and a lone value as a vector.
  template <class T>
  [[nodiscard]] T as() const;

  // An object's members. One that is null counts as absent.
  [[nodiscard]] std::optional<JsonView> find(std::string_view key) const;
  [[nodiscard]] JsonView at(std::string_view key) const;
  template <class T>
  [[nodiscard]] std::optional<T> find(std::string_view key) const {
    const std::optional<JsonView> member = find(key);
    return member ? std::optional<T>(member->as<T>()) : std::nullopt;
  }
  template <class T>
  [[nodiscard]] T require(std::string_view key) const {
    return at(key).as<T>();
  }

  /// As `find`, for a format in which a null member differs from an absent one.
  [[nodiscard]] std::optional<JsonView> find_including_null(std::string_view key) const;

  /// The number of an object's members or of an array's items.
  [[nodiscard]] size_t size() const;
  /// `index` is below `size()`.
  [[nodiscard]] JsonView item(size_t index) const;

  /// In the order written, nulls included.
  [[nodiscard]] std::vector<std::pair<std::string_view, JsonView>> members() const;
  [[nodiscard]] std::vector<JsonView> items() const;

  /// The digits of a number that neither 64 bits nor a double can hold, and else nothing.
  [[nodiscard]] std::string_view long_number() const;
  /// Compact JSON with the same value, long numbers included.
  [[nodiscard]] std::string text() const;
  [[nodiscard]] const boost::json::value& raw() const { return *value_; }

  /// Such as `messages[2].role`; empty at the top. It is searched for, so use it for failures.
  [[nodiscard]] std::string path() const;
  /// Throws "PATH COMPLAINT", as in "top_p must be a number".
  [[noreturn]] void reject(std::string_view complaint) const;
  /// Throw "PATH: PROBLEM".
  [[noreturn]] void fail(std::string_view problem) const;
  [[noreturn]] void fail_unsupported(std::string_view problem) const;

 private:
  friend class JsonDocument;
  JsonView(const JsonContents& document, const boost::json::value& value)
      : document_(&document), value_(&value) {}

  void require_kind(Kind wanted, std::string_view description) const;

  const JsonContents* document_;
  const boost::json::value* value_;
};

/// Parsed JSON. Copies share it, and views last as long as any copy does.
class JsonDocument {
 public:
  enum class RepeatedKeys { refuse, keep_last };

  /// Failures, now and in its views, have `code` and start with `source` unless that is empty.
  JsonDocument(std::string_view text, ErrorCode code, std::string source = {},
               RepeatedKeys repeated_keys = RepeatedKeys::refuse, size_t max_depth = kMaxJsonDepth);

  /// One of a checkpoint's files, as Python's `json` module reads it: a repeated key takes its last
  /// value, and `Infinity` is a number (here a very large one).
  static JsonDocument read(const std::filesystem::path& path);
  /// The same, from the contents of such a file.
  static JsonDocument of_file(std::string contents, std::string source = {});

  [[nodiscard]] JsonView root() const&;
  [[nodiscard]] JsonView root() const&& = delete;

 private:
  std::shared_ptr<const JsonContents> contents_;
};

}  // namespace cria
