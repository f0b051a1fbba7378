#pragma once

#include <nlohmann/json_fwd.hpp>

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cria/error.h"
#include "engine/base/quote.h"

namespace cria {

/// Checked access to a JSON object from outside. A failure is an `Error` that names the source and
/// the key. Null counts as absent.
class JsonObject {
 public:
  /// `source` starts every message, and may be empty.
  static JsonObject parse(std::string_view text, std::string source, ErrorCode code,
                          bool unique_keys = true);
  /// Reads one of a checkpoint's files.
  static JsonObject read(const std::filesystem::path& path);

  /// Defined for bool, int, uint64_t, double, std::string and vectors of int, uint64_t and
  /// std::string. A lone value serves as a vector of one.
  template <class T>
  [[nodiscard]] std::optional<T> find(const std::string& key) const;

  template <class T>
  [[nodiscard]] T require(const std::string& key) const {
    std::optional<T> value = find<T>(key);
    if (!value) fail(key + " is missing");
    return *std::move(value);
  }

  [[nodiscard]] std::optional<JsonObject> find_object(const std::string& key) const;
  [[nodiscard]] const nlohmann::json* find_raw(const std::string& key) const;
  [[nodiscard]] std::vector<std::string> keys() const;

  [[noreturn]] void fail(std::string_view problem) const;
  [[noreturn]] void fail_unsupported(std::string_view problem) const;

 private:
  JsonObject(std::shared_ptr<const nlohmann::json> value, std::string source, ErrorCode code);

  std::shared_ptr<const nlohmann::json> value_;
  std::string source_;
  ErrorCode code_;
};

/// Valid JSON text without its white space. Numbers and strings keep their spelling.
std::string compact_json(std::string_view json);

/// The compact text of one member of a valid JSON object, or nothing.
std::string member_as_written(std::string_view object, std::string_view key);

}  // namespace cria
