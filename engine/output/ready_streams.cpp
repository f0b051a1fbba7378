#include "engine/output/ready_streams.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <system_error>
#include <utility>

#include "engine/base/guest.h"

namespace cria {

ReadyStreams::ReadyStreams() : descriptor_(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK)) {
  if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
}

ReadyStreams::~ReadyStreams() {
  const Uncancellable uncancellable;
  close(descriptor_);
}

void ReadyStreams::add(const std::shared_ptr<Watch>& watch) {
  const std::scoped_lock lock(mutex_);
  if (watch->is_listed) return;
  watches_.push_back(watch);
  watch->is_listed = true;
  if (watches_.size() == 1) eventfd_write(descriptor_, 1);  // which fails only near a count of 2^64
}

std::vector<std::uint64_t> ReadyStreams::take() {
  const std::scoped_lock lock(mutex_);
  std::vector<std::uint64_t> tags;
  tags.reserve(watches_.size());
  eventfd_t count = 0;
  if (!watches_.empty()) eventfd_read(descriptor_, &count);
  for (const std::weak_ptr<Watch>& listed : watches_) {
    const std::shared_ptr<Watch> watch = listed.lock();
    if (!watch) continue;
    watch->is_listed = false;
    tags.push_back(watch->tag);
  }
  watches_.clear();
  return tags;
}

}  // namespace cria
