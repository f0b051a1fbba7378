#pragma once

#include <cstring>
#include <map>
#include <string>
#include <vector>

#include "engine/base/gguf.h"

namespace cria::tokenizer {

/// The keys of a fixture that has no tensors, for a test to change.
class GgufKeys {
 public:
  explicit GgufKeys(const std::string& fixture) {
    const GgufFile file(CRIA_TEST_DATA "/tokenizer/gguf/" + fixture + ".gguf");
    for (const auto& [key, value] : file.values()) {
      const std::string type =
          value.is_array ? list_of(value.type, value.count) : bytes(value.type);
      values_[std::string(key)] = type + std::string(value.bytes);
    }
  }

  template <class T>
  GgufKeys& set(const std::string& key, const T& value) {
    values_[key] = bytes(type_of(value)) + bytes(value);
    return *this;
  }

  template <class T>
  GgufKeys& set(const std::string& key, const std::vector<T>& items) {
    values_[key] = list_of(type_of(T()), items.size());
    for (const T& item : items) values_[key] += bytes(item);
    return *this;
  }

  GgufKeys& erase(const std::string& key) {
    values_.erase(key);
    return *this;
  }

  /// Gives a token of a vocabulary another text and type.
  GgufKeys& set_token(int id, std::string_view text, int type) {
    const GgufFile file = open();
    auto texts = file.require<std::vector<std::string_view>>("tokenizer.ggml.tokens");
    auto types = file.require<std::vector<int>>("tokenizer.ggml.token_type");
    texts.at(id) = text;
    types.at(id) = type;
    return set("tokenizer.ggml.tokens", texts).set("tokenizer.ggml.token_type", types);
  }

  [[nodiscard]] GgufFile open() const {
    std::string all = "GGUF" + bytes(3) + bytes(uint64_t{0}) + bytes(uint64_t{values_.size()});
    for (const auto& [key, value] : values_) all += bytes(key) + value;
    return {"edited.gguf", all.size(), [all](uint64_t offset, std::span<std::byte> out) {
              std::memcpy(out.data(), all.data() + offset, out.size());
            }};
  }

 private:
  using Type = GgufFile::Value::Type;

  template <class T>
  static std::string bytes(const T& value) {
    if constexpr (std::is_convertible_v<T, std::string_view>) {
      const std::string_view text = value;
      return bytes(uint64_t{text.size()}) + std::string(text);
    } else {
      return {reinterpret_cast<const char*>(&value), sizeof(T)};
    }
  }

  template <class T>
  static Type type_of(const T&) {
    if (std::is_same_v<T, bool>) return Type::boolean;
    if (std::is_same_v<T, int>) return Type::i32;
    if (std::is_same_v<T, uint32_t>) return Type::u32;
    return std::is_same_v<T, float> ? Type::f32 : Type::string;
  }

  static std::string list_of(Type type, uint64_t count) {
    return bytes(Type::array) + bytes(type) + bytes(count);
  }

  std::map<std::string, std::string> values_;  // each as the file has it, after its key
};

}  // namespace cria::tokenizer
