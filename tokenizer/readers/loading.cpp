#include "tokenizer/readers/loading.h"

#include <fmt/format.h>

#include <cerrno>
#include <fstream>
#include <system_error>

#include "tokenizer/tokenizer.h"

namespace cria::tokenizer {
namespace {

// Several times what a vocabulary of 256,000 tokens takes.
constexpr uintmax_t kMaxFileBytes = 128 << 20;

[[noreturn]] void throw_unreadable(const std::error_code& error) {
  throw LoadError(LoadError::Kind::missing, "cannot read the file: " + error.message());
}

}  // namespace

void throw_damaged(const std::string& cause) { throw LoadError(LoadError::Kind::damaged, cause); }

void throw_unsupported(const std::string& what) {
  throw LoadError(LoadError::Kind::unsupported, what + " is not supported");
}

bool is_present(const std::filesystem::path& path) {
  std::error_code ignored;
  return std::filesystem::exists(std::filesystem::symlink_status(path, ignored));
}

void naming_file(const std::filesystem::path& path, const std::function<void()>& read) {
  try {
    read();
  } catch (const LoadError& error) {
    throw LoadError(error.kind(), path.string() + ": " + error.what());
  }
}

std::string read_contents(const std::filesystem::path& path) {
  std::error_code error;
  const uintmax_t size = std::filesystem::file_size(path, error);
  if (error) throw_unreadable(error);
  if (size == 0) throw_damaged("the file is empty");
  if (size > kMaxFileBytes) {
    throw_damaged(fmt::format("the file has {} bytes, too many for a tokenizer", size));
  }

  std::ifstream file(path, std::ios::binary);
  if (!file) throw_unreadable({errno, std::generic_category()});
  std::string contents(size, '\0');
  if (!file.read(contents.data(), static_cast<std::streamsize>(size))) {
    throw_unreadable(std::make_error_code(std::errc::io_error));
  }
  if (contents.starts_with("version https://git-lfs")) {
    throw_damaged("this is a Git LFS pointer, not the file itself; run `git lfs pull`");
  }
  return contents;
}

}  // namespace cria::tokenizer
