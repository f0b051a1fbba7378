#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "cria/error.h"
#include "engine/model/tensor.h"

namespace cria {

/// One entry of a safetensors header. Its bytes lie inside the file, and nothing else is checked.
struct StoredTensor {
  std::string name;
  std::string folder;  ///< For messages.
  std::shared_ptr<const OpenFile> file;
  uint64_t offset = 0;
  uint64_t bytes = 0;
  std::string dtype;
  std::vector<uint64_t> shape;
  bool is_listed = true;  ///< False if it is in a shard, but the index leaves it out.

  /// Unset unless it is BF16, F16 or F32.
  [[nodiscard]] std::optional<Dtype> float_type() const { return float_type_named(dtype); }
  /// Throws unless it has one of those types, and this many elements.
  [[nodiscard]] Tensor floats(int rows, int columns) const;
  /// Throws unless it has this shape and type: I32, or a type of one byte.
  void require(std::string_view type, const std::vector<int>& sizes) const;
  void require_shape(const std::vector<int>& sizes) const;

  void read(size_t first_byte, std::span<std::byte> out) const;
  /// Throws "FOLDER: NAME COMPLAINT".
  [[noreturn]] void fail(std::string_view complaint,
                         ErrorCode code = ErrorCode::invalid_checkpoint) const;
};

/// The tensors of a checkpoint folder, located and not read: model.safetensors, or the shards that
/// model.safetensors.index.json names.
class TensorFiles {
 public:
  /// `other_file` serves if the folder has neither.
  explicit TensorFiles(const std::filesystem::path& folder, const std::string& other_file = {});

  /// Sorted.
  [[nodiscard]] std::vector<std::string> names() const;

  /// Both throw unless the tensor exists with this shape and a floating-point type.
  [[nodiscard]] Tensor matrix(const std::string& name, int rows, int columns) const;
  [[nodiscard]] Tensor vector(const std::string& name, int size) const;

  /// Null if there is none.
  [[nodiscard]] const StoredTensor* find(const std::string& name) const;
  [[nodiscard]] const StoredTensor& at(const std::string& name) const;

  /// Shows a tensor under another name, which must be free, and in another shape.
  void present_as(const std::string& name, const std::string& new_name,
                  std::vector<uint64_t> new_shape);

 private:
  using Entries = std::map<std::string, StoredTensor>;

  static Entries read_file(const std::filesystem::path& path);
  void read_shards(const std::filesystem::path& index_path);

  std::filesystem::path folder_;
  Entries entries_;
};

}  // namespace cria
