#include "engine/checkpoint/mapped_file.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>

#include "cria/error.h"

namespace cria {
namespace {

struct CloseFile {
  void operator()(std::FILE* file) const { std::fclose(file); }
};

[[noreturn]] void fail(const std::filesystem::path& path, int cause) {
  ErrorCode code = ErrorCode::invalid_checkpoint;
  if (cause == ENOENT) code = ErrorCode::not_found;
  if (cause == ENOMEM) code = ErrorCode::out_of_memory;
  throw Error(code, fmt::format("cannot read {}: {}", path.string(),
                                std::generic_category().message(cause)));
}

}  // namespace

MappedFile map_file(const std::filesystem::path& path) {
  std::error_code error;
  const size_t size = std::filesystem::file_size(path, error);
  if (error) fail(path, error.value());
  if (size == 0) return {};

  const std::unique_ptr<std::FILE, CloseFile> file(std::fopen(path.c_str(), "rbe"));
  if (!file) fail(path, errno);
  void* address = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, fileno(file.get()), 0);
  if (address == MAP_FAILED) fail(path, errno);
  const auto unmap = [address, size](const std::byte*) { munmap(address, size); };
  return {{static_cast<const std::byte*>(address), unmap}, size};
}

void read_ahead(std::span<const std::byte> bytes) {
  const size_t into_page = reinterpret_cast<uintptr_t>(bytes.data()) % sysconf(_SC_PAGESIZE);
  // Only advice, so a failure changes nothing.
  madvise(const_cast<std::byte*>(bytes.data()) - into_page, into_page + bytes.size(),
          MADV_WILLNEED);
}

}  // namespace cria
