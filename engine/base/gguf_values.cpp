// A GGUF key's bytes as the type that a caller wants. The header's parser has checked their
// lengths.

#include <fmt/format.h>

#include <type_traits>
#include <utility>

#include "engine/base/gguf.h"
#include "engine/base/quote.h"

namespace cria {
namespace {

template <class T, class Stored>
bool pop_as(std::string_view& bytes, T& item) {
  const auto number = pop_number<Stored>(bytes);
  if constexpr (std::is_integral_v<T> && !std::is_integral_v<Stored>) {
    return false;
  } else {
    item = static_cast<T>(number);  // NOLINT(bugprone-signed-char-misuse): it is a number
    if constexpr (std::is_integral_v<T>) return std::in_range<T>(number);
    return true;
  }
}

// These take one item from the front of `bytes`, and return false if it cannot serve.

template <class T>
bool pop_item(GgufFile::Value::Type type, std::string_view& bytes, T& item) {
  using enum GgufFile::Value::Type;
  switch (type) {
    case u8:
      return pop_as<T, uint8_t>(bytes, item);
    case i8:
      return pop_as<T, int8_t>(bytes, item);
    case u16:
      return pop_as<T, uint16_t>(bytes, item);
    case i16:
      return pop_as<T, int16_t>(bytes, item);
    case u32:
      return pop_as<T, uint32_t>(bytes, item);
    case i32:
      return pop_as<T, int32_t>(bytes, item);
    case u64:
      return pop_as<T, uint64_t>(bytes, item);
    case i64:
      return pop_as<T, int64_t>(bytes, item);
    case f32:
      return pop_as<T, float>(bytes, item);
    case f64:
      return pop_as<T, double>(bytes, item);
    default:
      return false;
  }
}

bool pop_item(GgufFile::Value::Type type, std::string_view& bytes, bool& item) {
  if (type != GgufFile::Value::Type::boolean) return false;
  item = pop_number<uint8_t>(bytes) != 0;
  return true;
}

bool pop_item(GgufFile::Value::Type type, std::string_view& bytes, std::string_view& item) {
  if (type != GgufFile::Value::Type::string) return false;
  const auto length = pop_number<uint64_t>(bytes);
  item = bytes.substr(0, length);
  bytes.remove_prefix(length);
  return true;
}

template <class T>
std::string describe_item() {
  if (std::is_same_v<T, bool>) return "true or false";
  if (std::is_integral_v<T>) return fmt::format("an integer that fits {} bits", 8 * sizeof(T));
  return std::is_floating_point_v<T> ? "a number" : "a string";
}

/// Returns what the value would have to be, or nothing if it serves.
template <class T>
std::string read_value(GgufFile::Value value, T& out) {
  return !value.is_array && pop_item(value.type, value.bytes, out) ? "" : describe_item<T>();
}

template <class T>
std::string read_value(GgufFile::Value value, std::vector<T>& out) {
  for (size_t i = 0; i < value.count; ++i) {
    if (!pop_item(value.type, value.bytes, out.emplace_back())) {
      return "a list in which each item is " + describe_item<T>();
    }
    // Not before the type is known to serve: a list of bytes could ask for 16 times its size.
    if (i == 0) out.reserve(value.count);
  }
  return "";
}

}  // namespace

template <class T>
std::optional<T> GgufFile::find(std::string_view key) const {
  const auto found = values_.find(key);
  if (found == values_.end()) return std::nullopt;
  T result{};
  const std::string wanted = read_value(found->second, result);
  if (!wanted.empty()) fail(fmt::format("the key {} must be {}", quote(key), wanted));
  return result;
}

template std::optional<bool> GgufFile::find(std::string_view) const;
template std::optional<int> GgufFile::find(std::string_view) const;
template std::optional<int64_t> GgufFile::find(std::string_view) const;
template std::optional<double> GgufFile::find(std::string_view) const;
template std::optional<std::string_view> GgufFile::find(std::string_view) const;
template std::optional<std::vector<int>> GgufFile::find(std::string_view) const;
template std::optional<std::vector<float>> GgufFile::find(std::string_view) const;
template std::optional<std::vector<std::string_view>> GgufFile::find(std::string_view) const;

}  // namespace cria
