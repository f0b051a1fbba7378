#pragma once

// The one reader of GGUF files. It checks their structure, and leaves what the keys and tensors
// mean to its callers.

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace cria {

/// Takes a number from the front of `bytes`, which must hold one.
template <class T>
T pop_number(std::string_view& bytes) {
  T number{};
  bytes.copy(reinterpret_cast<char*>(&number), sizeof(T));
  bytes.remove_prefix(sizeof(T));
  return number;
}

class OpenFile;

/// How a tensor stores its elements. cria does not decode every type that has a name here.
struct GgufType {
  uint32_t id = 0;
  std::string_view name;  ///< Such as "Q4_K". If it is empty, the type is unknown.
  int block_weights = 1;
  int block_bytes = 0;  ///< 0 if it is unknown.
};

struct GgufTensor {
  std::string_view name;
  GgufType type;
  std::array<uint64_t, 4> dimensions{1, 1, 1, 1};  ///< Columns first.
  uint64_t elements = 0;
  uint64_t offset = 0;  ///< From the start of the file.
  uint64_t bytes = 0;   ///< 0 if the type is unknown.
};

/// One file's keys and tensor records. Every tensor lies inside the file, and no two overlap. Views
/// last as long as any copy of it does. Failures are `Error`s that start with its name.
class GgufFile {
 public:
  /// Fills `out` with the bytes from `offset` on, which are all inside the file, or throws.
  using ReadBytes = std::function<void(uint64_t offset, std::span<std::byte> out)>;

  /// A key's value as it is stored. Most callers want `find`.
  struct Value {
    enum class Type : uint32_t {
      u8,
      i8,
      u16,
      i16,
      u32,
      i32,
      f32,
      boolean,
      string,
      array,
      u64,
      i64,
      f64
    };
    Type type = Type::u8;  ///< Of the items, if it is an array.
    bool is_array = false;
    size_t count = 1;
    std::string_view bytes;
  };

  explicit GgufFile(const std::filesystem::path& path);
  /// For a file of `size` bytes that is elsewhere. The header is fetched from the front in a few
  /// pieces, of which the first is 1 MiB. `read_bytes` is kept, for `read`.
  GgufFile(std::string name, uint64_t size, ReadBytes read_bytes);

  [[nodiscard]] const std::string& name() const { return name_; }
  /// Null if the file is elsewhere.
  [[nodiscard]] const std::shared_ptr<const OpenFile>& file() const { return file_; }
  void read(uint64_t offset, std::span<std::byte> out) const { read_bytes_(offset, out); }

  /// `T` is bool, int, int64_t, double or std::string_view, or a vector of int, float or
  /// std::string_view. An integer of any width serves if it fits, and a lone value serves as a
  /// vector. Throws for a value of another type. Strings need not be UTF-8, nor floats finite.
  template <class T>
  [[nodiscard]] std::optional<T> find(std::string_view key) const;
  template <class T>
  [[nodiscard]] T require(std::string_view key) const {
    std::optional<T> value = find<T>(key);
    if (!value) fail("the key " + std::string(key) + " is missing");
    return *std::move(value);
  }
  [[nodiscard]] bool has(std::string_view key) const { return values_.contains(key); }
  [[nodiscard]] const std::map<std::string_view, Value>& values() const { return values_; }

  /// In the order of their data.
  [[nodiscard]] const std::vector<GgufTensor>& tensors() const { return tensors_; }

  /// Throw "NAME: PROBLEM".
  [[noreturn]] void fail(std::string_view problem) const;
  [[noreturn]] void fail_unsupported(std::string_view problem) const;

 private:
  class Parser;

  std::string name_;
  std::shared_ptr<const OpenFile> file_;
  ReadBytes read_bytes_;
  std::shared_ptr<char[]> header_;  // what the views point into
  std::map<std::string_view, Value> values_;
  std::vector<GgufTensor> tensors_;
};

}  // namespace cria
