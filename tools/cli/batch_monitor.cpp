#include "tools/cli/batch_monitor.h"

#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <csignal>
#include <cstdio>

namespace cria::cli {
namespace {

std::atomic<int> received_signal = 0;

void note_signal(int number) { received_signal = number; }

/// Leaves alone a signal that the program was started to ignore, as a background job is.
void handle_interrupts(void (*handler)(int)) {
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction current{};
    if (sigaction(number, nullptr, &current) == 0 && current.sa_handler != SIG_IGN) {
      std::signal(number, handler);
    }
  }
}

}  // namespace

BatchMonitor::BatchMonitor(const Engine& engine, BatchLines& lines)
    : engine_(engine),
      lines_(lines),
      thread_([this](const std::stop_token& stop) { watch(stop); }) {
  handle_interrupts(note_signal);
}

void BatchMonitor::watch(const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kInterval(100);
  std::mutex unshared;
  std::unique_lock idle(unshared);
  std::condition_variable_any ticks;
  const auto sleep = [&](std::chrono::milliseconds time) {
    return !ticks.wait_for(idle, stop, time, [&] { return stop.stop_requested(); });
  };
  while (sleep(kInterval)) {
    if (received_signal != 0) {
      lines_.cancel();
      // A further signal may end the program, but only later: timeout(1) sends its one twice.
      sleep(std::chrono::seconds(1));
      return handle_interrupts(SIG_DFL);
    }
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
  handle_interrupts(SIG_DFL);
  draw_progress();
  if (progress_shown_) std::fputc('\n', stderr);
  // Returning would not end the program: the reader may be waiting for input that never comes.
  if (received_signal != 0) std::raise(received_signal);
}

}  // namespace cria::cli
