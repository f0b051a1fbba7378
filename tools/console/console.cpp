#include "tools/console/console.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <optional>
#include <system_error>

#include "cria/error.h"
#include "cria/estimate.h"

namespace cria::console {
namespace {

/// Redraws one line on a terminal. In a log it writes a line every quarter of the way.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() {
    if (terminal_ && shown_ != kNothing) std::fputc('\n', stderr);
  }

  void update(const hub::Progress& progress) {
    constexpr int kWidth = 25;
    const bool done = progress.received_bytes == progress.total_bytes;
    const auto received = static_cast<double>(progress.received_bytes);
    const auto total = static_cast<double>(progress.total_bytes);
    const int percent = done ? 100 : total > 0 ? static_cast<int>(100 * received / total) : 0;
    const int step = terminal_ ? percent : percent / 25;
    if (!done && (step == shown_ || (!terminal_ && step == 0))) return;
    shown_ = done ? kNothing : step;
    // The end of a name has its type and its part.
    const std::string_view file = progress.file;
    const std::string_view name = file.substr(file.size() - std::min<size_t>(file.size(), 28));
    fmt::print(stderr, "{}{:<28} [{:<{}}] {:3}% of {:.1f} MB{}", terminal_ ? "\r" : "", name,
               std::string(std::min(percent, 100) * kWidth / 100, '#'), kWidth, percent,
               total / 1e6, done || !terminal_ ? "\n" : "");
  }

 private:
  static constexpr int kNothing = -1;
  bool terminal_ = isatty(STDERR_FILENO) != 0;
  int shown_ = kNothing;
};

hub::Options shown_on(ProgressBar& bar, bool weights) {
  hub::Options options;
  options.weights = weights;
  options.on_progress = [&bar](const hub::Progress& progress) { bar.update(progress); };
  return options;
}

/// A download may work where this does not: it retries, and needs no temporary folder.
std::optional<hub::Preview> try_preview(const std::string& model) try {
  ProgressBar bar;
  hub::Options options = shown_on(bar, true);
  options.retries = 0;
  return hub::preview(model, options);
} catch (const Error& error) {
  if (error.code() != ErrorCode::download) throw;
  return std::nullopt;
}

void require_fit(const std::filesystem::path& model, EngineOptions options) {
  const Estimate found = estimate(model, options);
  if (found.fits) return;
  // An engine loads even where a stated context has to shrink.
  options.max_context = 0;
  if (!estimate(model, options).fits) throw Error(ErrorCode::out_of_memory, found.problem);
}

}  // namespace

void print(std::string_view text) {
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write the output");
  }
}

void report(std::string_view message) {
  const std::string line = fmt::format("cria: {}\n", message);
  std::fputs(line.c_str(), stderr);
}

std::filesystem::path fetch_model(const std::string& model) {
  ProgressBar bar;
  return hub::resolve(model, shown_on(bar, true));
}

std::filesystem::path fetch_model(const std::string& model, const EngineOptions& options) {
  if (const std::optional<hub::Preview> preview = try_preview(model)) {
    if (preview->missing_bytes == 0) return preview->path;
    require_fit(preview->path, options);
  }
  return fetch_model(model);
}

hub::Preview preview_model(const std::string& model, bool weights) {
  ProgressBar bar;
  return hub::preview(model, shown_on(bar, weights));
}

void fetch_draft(EngineOptions& options) {
  if (has_draft_model(options)) options.draft = fetch_model(options.draft);
}

}  // namespace cria::console
