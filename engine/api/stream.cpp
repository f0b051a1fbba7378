#include "cria/stream.h"

#include <utility>

#include "engine/output/channel.h"

namespace cria {

Stream::Stream(std::shared_ptr<Channel> channel) : channel_(std::move(channel)) {}
Stream::Stream(Stream&& other) noexcept = default;

Stream::~Stream() {
  if (channel_) channel_->watch(nullptr);
  cancel();
}

Stream& Stream::operator=(Stream&& other) noexcept {
  Stream taken(std::move(other));
  std::swap(channel_, taken.channel_);  // the old request is dropped with `taken`
  return *this;
}

std::optional<Delta> Stream::next() { return channel_->next(); }
bool Stream::wait_for(std::chrono::milliseconds timeout) { return channel_->wait_for(timeout); }
std::uint64_t Stream::seed() const { return channel_->job().row.seed; }
std::span<const Token> Stream::prompt() const { return channel_->job().prompt; }
std::size_t Stream::output_bytes() const { return channel_->output_bytes(); }

Result Stream::result() {
  Result result = channel_->outcome();
  if (result.error) throw Error(*result.error);
  return result;
}

void Stream::cancel() noexcept {
  if (channel_) channel_->cancel();
}

}  // namespace cria
