#include "engine/hub/lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>
#include <utility>

namespace cria::hub {

Lock::Lock(std::filesystem::path path) : path_(std::move(path)) {
  std::error_code ignored;
  std::filesystem::create_directories(path_.parent_path(), ignored);
  descriptor_ = open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
}

Lock::~Lock() {
  if (descriptor_ < 0) return;
  // Closing alone would leave it held by any child that the host has forked since.
  flock(descriptor_, LOCK_UN);
  close(descriptor_);
}

bool Lock::try_take() {
  held_ = flock(descriptor_, LOCK_EX | LOCK_NB) == 0;
  return held_ || errno != EWOULDBLOCK;
}

bool Lock::excludes() const { return held_ && !Lock(path_).try_take(); }

}  // namespace cria::hub
