#include "tools/cli/batch_monitor.h"

#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <csignal>
#include <cstdio>

namespace cria::cli {
namespace {

std::atomic<int> received_signal = 0;

void note_signal(int number) {
  received_signal = number;
  std::signal(number, SIG_DFL);
}

}  // namespace

BatchMonitor::BatchMonitor(const Engine& engine, BatchLines& lines)
    : engine_(engine),
      lines_(lines),
      thread_([this](const std::stop_token& stop) { watch(stop); }) {
  for (const int number : {SIGINT, SIGTERM}) {
    // A job in the background was told to ignore it.
    if (std::signal(number, note_signal) == SIG_IGN) std::signal(number, SIG_IGN);
  }
}

void BatchMonitor::watch(const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kInterval(100);
  std::mutex unshared;
  std::unique_lock idle(unshared);
  std::condition_variable_any ticks;
  while (!ticks.wait_for(idle, stop, kInterval, [&] { return stop.stop_requested(); })) {
    if (received_signal != 0) return lines_.cancel();
    // The writer may be holding the terminal while it waits for a full pipe.
    if (const std::unique_lock lock{terminal_mutex_, std::try_to_lock}) draw_progress();
  }
}

void BatchMonitor::draw_progress() {
  if (isatty(STDERR_FILENO) == 0) return;
  const BatchLines::Counts counts = lines_.counts();
  const Statistics statistics = engine_.statistics();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  fmt::print(stderr, "\r{} of {}{} written, {} running, {} tokens, {:.0f} a second\x1b[K",
             counts.written, counts.read, counts.all_read ? "" : "+", statistics.running_sequences,
             statistics.generated_tokens,
             static_cast<double>(statistics.generated_tokens) / elapsed.count());
  progress_shown_ = true;
}

void BatchMonitor::erase_progress() {
  if (std::exchange(progress_shown_, false)) std::fputs("\r\x1b[K", stderr);
}

void BatchMonitor::finish() {
  thread_ = {};
  draw_progress();
  if (progress_shown_) std::fputc('\n', stderr);
  // Not by returning: the reader may be waiting for input that never comes.
  if (received_signal != 0) std::raise(received_signal);
}

}  // namespace cria::cli
