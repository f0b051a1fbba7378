#pragma once

// What the readers of all of a tokenizer's files share.

#include <cstdint>
#include <filesystem>
#include <limits>
#include <string>
#include <string_view>
#include <utility>

#include "engine/base/errors.h"
#include "engine/base/json.h"
#include "engine/base/open_file.h"

namespace cria::tokenizer {

/// A dangling link counts, so that it is reported rather than passed over.
bool is_present(const std::filesystem::path& path);

/// Calls `read` with the file's contents, and puts the file's name in front of any failure.
template <class Read>
auto read_file(const std::filesystem::path& path, const Read& read) {
  std::string contents = read_whole_file(path, kMaxJsonBytes);
  try {
    return read(std::move(contents));
  } catch (const Error& error) {
    throw with_place(path.string(), error);
  }
}

/// The same, with the file's `JsonDocument`.
template <class Read>
auto read_json_file(const std::filesystem::path& path, const Read& read) {
  return read_file(path, [&](std::string contents) {
    const JsonDocument document = JsonDocument::of_file(std::move(contents));
    return read(document);
  });
}

inline bool read_flag(JsonView object, std::string_view key, bool when_absent) {
  return object.find<bool>(key).value_or(when_absent);
}

/// An integer in [0, limit).
int32_t read_id(JsonView value, int32_t limit = std::numeric_limits<int32_t>::max());

}  // namespace cria::tokenizer
