#pragma once

#include <sys/stat.h>

#include <cstddef>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <span>
#include <string>

namespace cria {

/// A file that any number of threads may read at once. It is not mapped, since a mapping shows
/// later writes to the file, and raises SIGBUS if the file shrinks.
class OpenFile {
 public:
  explicit OpenFile(std::filesystem::path path);

  [[nodiscard]] size_t size() const { return opened_.st_size; }

  /// Both throw `Error` if the file has been written to since it was opened.
  void read(size_t offset, std::span<std::byte> out) const;
  /// At most `count` bytes; fewer at the file's end.
  [[nodiscard]] std::string text(size_t offset, size_t count) const;

 private:
  struct Close {
    void operator()(std::FILE* file) const { std::fclose(file); }
  };

  [[noreturn]] void fail(int cause) const;
  [[nodiscard]] struct stat status() const;

  std::filesystem::path path_;
  std::unique_ptr<std::FILE, Close> file_;
  struct stat opened_{};
};

/// The contents of one of a checkpoint's small files. Refuses one that is empty, over `max_bytes`
/// or a Git LFS pointer.
std::string read_whole_file(const std::filesystem::path& path, size_t max_bytes);

}  // namespace cria
