#include "engine/base/open_file.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <system_error>
#include <utility>

#include "cria/error.h"

namespace cria {

OpenFile::OpenFile(std::filesystem::path path) : path_(std::move(path)) {
  // This refuses a folder, and a pipe, which would block the opening.
  std::error_code error;
  static_cast<void>(std::filesystem::file_size(path_, error));
  if (error) fail(error.value());
  file_.reset(std::fopen(path_.c_str(), "rbe"));
  if (!file_) fail(errno);
  opened_ = status();
}

void OpenFile::read(size_t offset, std::span<std::byte> out) const {
  while (!out.empty()) {
    const ssize_t count =
        pread(fileno(file_.get()), out.data(), out.size(), static_cast<off_t>(offset));
    if (count == 0) break;
    if (count < 0 && errno != EINTR) fail(errno);
    offset += std::max<ssize_t>(count, 0);
    out = out.subspan(std::max<ssize_t>(count, 0));
  }
  // A write sets the time before it changes a byte, so this sees any that the read could have.
  const struct stat now = status();
  if (!out.empty() || now.st_size != opened_.st_size ||
      now.st_mtim.tv_sec != opened_.st_mtim.tv_sec ||
      now.st_mtim.tv_nsec != opened_.st_mtim.tv_nsec) {
    throw Error(ErrorCode::invalid_checkpoint,
                fmt::format("{} changed while it was being read; load it again", path_.string()));
  }
}

std::string OpenFile::text(size_t offset, size_t count) const {
  std::string bytes(std::min(count, size() - std::min(offset, size())), '\0');
  read(offset, std::as_writable_bytes(std::span(bytes)));
  return bytes;
}

void OpenFile::fail(int cause) const {
  throw Error(
      cause == ENOENT ? ErrorCode::not_found : ErrorCode::invalid_checkpoint,
      fmt::format("cannot read {}: {}", path_.string(), std::generic_category().message(cause)));
}

struct stat OpenFile::status() const {
  struct stat found{};
  if (fstat(fileno(file_.get()), &found) != 0) fail(errno);
  return found;
}

std::string read_whole_file(const std::filesystem::path& path, size_t max_bytes) {
  const auto refuse = [&](std::string_view cause) {
    throw Error(ErrorCode::invalid_checkpoint, fmt::format("{}: {}", path.string(), cause));
  };
  const OpenFile file(path);
  if (file.size() == 0) refuse("the file is empty");
  if (file.size() > max_bytes) {
    refuse(fmt::format("the file is larger than {} MiB", max_bytes >> 20));
  }
  std::string contents = file.text(0, file.size());
  if (contents.starts_with("version https://git-lfs")) {
    refuse("this is a Git LFS pointer, not the file itself; run `git lfs pull`");
  }
  return contents;
}

}  // namespace cria
