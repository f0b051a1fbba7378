#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <string_view>

namespace cria {

/// A file mapped read-only for as long as a copy of `data` lives.
struct MappedFile {
  std::shared_ptr<const std::byte> data;
  size_t size = 0;

  [[nodiscard]] std::string_view text() const {
    return {reinterpret_cast<const char*>(data.get()), size};
  }
};

MappedFile map_file(const std::filesystem::path& path);

}  // namespace cria
