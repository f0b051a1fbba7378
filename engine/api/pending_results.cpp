#include "engine/api/pending_results.h"

#include "engine/base/errors.h"
#include "engine/output/channel.h"

namespace cria {

void PendingResults::add(const std::shared_ptr<Channel>& channel) {
  streams_.emplace_back(channel);
  channels_.push_back(channel);
  running_.push_back(channel.get());
}

bool PendingResults::goes_on() {
  if (on_progress_ && std::chrono::steady_clock::now() >= last_report_ + kReportInterval) report();
  return !is_cancelled_;
}

void PendingResults::report() {
  last_report_ = std::chrono::steady_clock::now();
  std::erase_if(running_, [](Channel* channel) { return channel->wait_for_end({}); });
  if (is_cancelled_ || on_progress_(channels_.size() - running_.size())) return;
  is_cancelled_ = true;
  for (Stream& stream : streams_) stream.cancel();
}

std::vector<Result> PendingResults::results(size_t count) {
  while (on_progress_ && !is_cancelled_ && !running_.empty()) {
    if (running_.back()->wait_for_end(kReportInterval)) running_.pop_back();
    if (running_.empty()) {
      report();
    } else {
      goes_on();
    }
  }
  return throwing_only_errors([&] {
    std::vector<Result> all;
    all.reserve(count);
    for (const std::shared_ptr<Channel>& channel : channels_) all.push_back(channel->outcome());
    all.resize(count, {.choices = {{.finish_reason = FinishReason::cancelled}}});
    return all;
  });
}

}  // namespace cria
