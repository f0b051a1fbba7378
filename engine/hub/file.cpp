#include "engine/hub/file.h"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <fstream>
#include <random>
#include <utility>

namespace cria::hub {

namespace fs = std::filesystem;

std::string read_text(const fs::path& path) {
  std::string text(1 << 16, '\0');
  text.resize(std::ifstream(path, std::ios::binary).read(text.data(), std::ssize(text)).gcount());
  return text;
}

std::vector<std::string> files_under(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(
           folder, fs::directory_options::skip_permission_denied, absent)) {
    if (entry.is_regular_file(absent)) names.push_back(entry.path().lexically_relative(folder));
  }
  return names;
}

std::string random_hex() {
  std::random_device source;
  return fmt::format("{:08x}{:08x}", source(), source());
}

File::File(fs::path path) : path_(std::move(path)) {
  fs::create_directories(path_.parent_path());
  descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666);
  if (descriptor_ < 0) fail();
}

File::~File() { close(descriptor_); }

std::uint64_t File::size() const {
  struct stat status{};
  if (fstat(descriptor_, &status) != 0) fail();
  return status.st_size;
}

void File::append(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = TEMP_FAILURE_RETRY(write(descriptor_, bytes.data(), bytes.size()));
    if (written < 0) fail();
    bytes.remove_prefix(written);
  }
}

void File::clear() {
  if (ftruncate(descriptor_, 0) != 0) fail();
}

void File::rename_to(const fs::path& target) {
  if (fsync(descriptor_) != 0) fail();
  fs::create_directories(target.parent_path());
  fs::rename(path_, target);
  path_ = target;
}

void File::fail() const {
  const std::error_code cause(errno, std::generic_category());
  throw fs::filesystem_error("cannot write", path_, cause);
}

}  // namespace cria::hub
