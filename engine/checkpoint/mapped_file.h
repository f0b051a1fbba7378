#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <span>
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

/// Has the disk start on these bytes of a mapping in one request, where page faults would make many
/// small ones in turn. Other memory is left as it is.
void read_ahead(std::span<const std::byte> bytes);

}  // namespace cria
