#include "tools/server/request_log.h"

#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include "tools/console/console.h"
#include "tools/server/route.h"

namespace cria::server {

void log_line(std::string_view line) {
  pollfd output{.fd = STDERR_FILENO, .events = POLLOUT};
  if (poll(&output, 1, 0) == 1 && output.revents == POLLOUT) console::report(line);
}

void RequestRecord::note(const Outcome& outcome) {
  int64_t prompt = outcome.embeddings.prompt_tokens;
  int64_t cached = outcome.embeddings.cached_tokens;
  int64_t generated = 0;
  int dropped = 0;
  for (const Result& result : outcome.results) {
    prompt += result.prompt_tokens;
    cached += result.cached_tokens;
    dropped += result.dropped_messages;
    for (const Choice& choice : result.choices) generated += std::ssize(choice.tokens);
  }
  details_ = fmt::format(" prompt_tokens={} cached_tokens={}", prompt, cached);
  if (outcome.results.empty()) return;
  const Result& first = outcome.results.front();
  details_ += fmt::format(
      " generated_tokens={} finish_reason={} queue_seconds={:.3f} first_token_seconds={:.3f}",
      generated, to_string(first.choices.front().finish_reason), first.timings.queue_seconds,
      first.timings.first_token_seconds);
  if (dropped > 0) details_ += fmt::format(" dropped_messages={}", dropped);
}

void RequestRecord::note_failure(std::string_view code) {
  details_ = fmt::format(" error={}", code);
}

std::string RequestRecord::line(const RequestHead& head, int status) const {
  // Not the request's own path, part of which may be the client's words.
  const Route* route = find_route(head.path);
  return fmt::format("{} {}{} total_seconds={:.3f}", route != nullptr ? route->path : "-", status,
                     details_, std::chrono::duration<double>(Clock::now() - start_).count());
}

}  // namespace cria::server
