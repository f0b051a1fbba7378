#pragma once

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "engine/model/tensor.h"

namespace cria {

/// The tensors of a checkpoint folder, located and not read: model.safetensors, or the shards that
/// model.safetensors.index.json names.
class TensorFiles {
 public:
  explicit TensorFiles(const std::filesystem::path& folder);

  /// Sorted.
  [[nodiscard]] std::vector<std::string> names() const;

  /// Both throw unless the tensor exists with this shape and a floating-point type.
  [[nodiscard]] Tensor matrix(const std::string& name, int rows, int columns) const;
  [[nodiscard]] Tensor vector(const std::string& name, int size) const;

 private:
  struct Entry {
    std::shared_ptr<const OpenFile> file;
    uint64_t offset = 0;
    uint64_t bytes = 0;
    std::string dtype;
    std::vector<uint64_t> shape;
  };
  using Entries = std::map<std::string, Entry>;

  static Entries read_file(const std::filesystem::path& path);
  void read_shards(const std::filesystem::path& index_path);
  [[nodiscard]] Tensor get(const std::string& name, const std::vector<uint64_t>& shape) const;

  std::filesystem::path folder_;
  Entries entries_;
};

}  // namespace cria
