#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "engine/base/gguf.h"

namespace cria::testing {

inline GgufFile gguf_in_memory(const std::string& contents) {
  return {"edited.gguf", contents.size(), [contents](uint64_t offset, std::span<std::byte> out) {
            contents.copy(reinterpret_cast<char*>(out.data()), out.size(), offset);
          }};
}

/// The keys and tensors of a fixture, for a test to change.
class GgufEditor {
 public:
  struct Tensor {
    std::array<uint64_t, 4> dimensions;
    uint32_t type;
    std::string data;
  };

  explicit GgufEditor(const std::filesystem::path& path) {
    const GgufFile file(path);
    for (const auto& [key, value] : file.values()) {
      const std::string type =
          value.is_array ? list_of(value.type, value.count) : bytes(value.type);
      values_[std::string(key)] = type + std::string(value.bytes);
    }
    for (const GgufTensor& tensor : file.tensors()) {
      std::string data(tensor.bytes, '\0');
      file.read(tensor.offset, std::as_writable_bytes(std::span(data)));
      tensors[std::string(tensor.name)] = {tensor.dimensions, tensor.type.id, data};
    }
  }

  template <class T>
  GgufEditor& set(const std::string& key, const T& value) {
    values_[key] = bytes(type_of(value)) + bytes(value);
    return *this;
  }

  template <class T>
  GgufEditor& set(const std::string& key, const std::vector<T>& items) {
    values_[key] = list_of(type_of(T()), items.size());
    for (const T& item : items) values_[key] += bytes(item);
    return *this;
  }

  GgufEditor& erase(const std::string& key) {
    values_.erase(key);
    return *this;
  }

  GgufEditor& erase_tensor(const std::string& name) {
    tensors.erase(name);
    return *this;
  }

  /// Gives a token of the vocabulary another text and type.
  GgufEditor& set_token(int id, std::string_view text, int type) {
    const GgufFile file = open();
    auto texts = file.require<std::vector<std::string_view>>("tokenizer.ggml.tokens");
    auto types = file.require<std::vector<int>>("tokenizer.ggml.token_type");
    texts.at(id) = text;
    types.at(id) = type;
    return set("tokenizer.ggml.tokens", texts).set("tokenizer.ggml.token_type", types);
  }

  [[nodiscard]] std::string contents() const {
    std::string header =
        "GGUF" + bytes(3) + bytes(uint64_t{tensors.size()}) + bytes(uint64_t{values_.size()});
    for (const auto& [key, value] : values_) header += bytes(key) + value;
    std::string data;
    for (const auto& [name, tensor] : tensors) {
      header += bytes(name) + bytes(4) + bytes(tensor.dimensions) + bytes(tensor.type) +
                bytes(uint64_t{data.size()});
      data += padded(tensor.data);
    }
    return padded(header) + data;
  }

  [[nodiscard]] GgufFile open() const { return gguf_in_memory(contents()); }

  std::map<std::string, Tensor> tensors;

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

  static std::string padded(const std::string& text) {
    return text + std::string(-text.size() % 32, '\0');
  }

  std::map<std::string, std::string> values_;  // each as the file has it, after its key
};

}  // namespace cria::testing
