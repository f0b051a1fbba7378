#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace cria::hub {

/// The contents of a small file, up to 64 KiB; empty if it cannot be read.
std::string read_text(const std::filesystem::path& path);

/// The files at any depth, named from `folder`. A link counts if it leads to a file.
std::vector<std::string> files_under(const std::filesystem::path& folder);

/// Part of a file's name that no other thread, process or machine will choose.
std::string random_hex();

/// A file that is open for appending. Failures throw `std::filesystem::filesystem_error`.
class File {
 public:
  /// Creates the file and its folders if they are missing, and keeps what it holds.
  explicit File(std::filesystem::path path);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] std::uint64_t size() const;

  void append(std::string_view bytes);
  void clear();

  /// Syncs first, so that after a crash `target` is whole or absent.
  void rename_to(const std::filesystem::path& target);

 private:
  [[noreturn]] void fail() const;

  std::filesystem::path path_;
  int descriptor_ = -1;
};

}  // namespace cria::hub
