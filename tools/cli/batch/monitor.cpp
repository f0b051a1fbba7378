#include "tools/cli/batch/monitor.h"

#include <fmt/format.h>
#include <unistd.h>

#include <atomic>
#include <condition_variable>
#include <csignal>
#include <utility>

#include "tools/cli/signals.h"
#include "tools/console/console.h"

namespace cria::cli {
namespace {

std::atomic<int> received_signal = 0;

void note_signal(int number) { received_signal = number; }

void end_by_received_signal() {
  handle_ending_signals();
  std::raise(received_signal);
}

}  // namespace

BatchMonitor::BatchMonitor(const Engine& engine, BatchLines& lines)
    : engine_(engine),
      lines_(lines),
      thread_([this](const std::stop_token& stop) { watch(stop); }) {
  handle_ending_signals(note_signal);
}

BatchMonitor::~BatchMonitor() {
  thread_ = {};
  handle_ending_signals();
  erase_progress();
}

void BatchMonitor::watch(const std::stop_token& stop) {
  constexpr std::chrono::milliseconds kInterval(100);
  constexpr std::chrono::seconds kLongestStall(2);
  std::mutex unshared;
  std::unique_lock idle(unshared);
  std::condition_variable_any ticks;
  const auto sleep = [&](std::chrono::milliseconds time) {
    return !ticks.wait_for(idle, stop, time, [&] { return stop.stop_requested(); });
  };
  while (received_signal == 0) {
    if (!sleep(kInterval)) return;
    // The writer may be holding the terminal while it waits for a full pipe.
    if (const std::unique_lock lock{terminal_mutex_, std::try_to_lock}) draw_progress();
  }
  lines_.cancel();
  // A further signal may end the program, but only later: timeout(1) sends its one twice.
  if (!sleep(std::chrono::seconds(1))) return;
  handle_ending_signals();
  // Nobody may be reading the output.
  for (size_t written = lines_.counts().written; sleep(kLongestStall);) {
    const size_t now = lines_.counts().written;
    if (std::exchange(written, now) == now) end_by_received_signal();
  }
}

void BatchMonitor::draw_progress() {
  if (isatty(STDERR_FILENO) == 0) return;
  const BatchLines::Counts counts = lines_.counts();
  const Statistics statistics = engine_.statistics();
  const std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start_;
  console::show(fmt::format("\r{} of {}{} written, {} running, {} tokens, {:.0f} a second\x1b[K",
                            counts.written, counts.read, counts.all_read ? "" : "+",
                            statistics.running_sequences, statistics.generated_tokens,
                            static_cast<double>(statistics.generated_tokens) / elapsed.count()));
  progress_shown_ = true;
}

void BatchMonitor::erase_progress() {
  if (std::exchange(progress_shown_, false)) console::show("\r\x1b[K");
}

void BatchMonitor::finish() {
  thread_ = {};
  handle_ending_signals();
  draw_progress();
  if (std::exchange(progress_shown_, false)) console::show("\n");
  if (received_signal != 0) end_by_received_signal();
}

}  // namespace cria::cli
