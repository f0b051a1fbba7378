#include "tools/server/metrics.h"

#include <fmt/format.h>

#include <algorithm>

namespace cria::server {
namespace {

double seconds(Clock::duration time) { return std::chrono::duration<double>(time).count(); }

void declare(std::string& out, const char* name, const char* type, const char* help) {
  out += fmt::format("# HELP cria_{0} {1}\n# TYPE cria_{0} {2}\n", name, help, type);
}

template <class Number>
void write_one(std::string& out, const char* name, Number value, const char* help) {
  declare(out, name, std::string_view(name).ends_with("_total") ? "counter" : "gauge", help);
  out += fmt::format("cria_{} {}\n", name, value);
}

void write_statistics(std::string& out, const Statistics& now, int kv_tokens) {
  const auto write = [&](const char* name, auto value, const char* help) {
    write_one(out, name, value, help);
  };
  write("running_sequences", now.running_sequences, "Sequences in the batch.");
  write("waiting_sequences", now.waiting_sequences, "Sequences that wait for room in the batch.");
  write("kv_tokens", kv_tokens, "Size of the cache.");
  write("kv_tokens_in_use", now.kv_tokens_in_use, "Cache that unfinished requests hold.");
  write("kv_usage_ratio", static_cast<double>(now.kv_tokens_in_use) / kv_tokens,
        "Share of the cache that unfinished requests hold.");
  write("prompt_tokens_total", now.prompt_tokens, "Tokens of prompts.");
  write("cached_tokens_total", now.cached_tokens,
        "Tokens of prompts that were found in the cache.");
  write("generated_tokens_total", now.generated_tokens, "Tokens of output.");
  write("drafted_tokens_total", now.drafted_tokens, "Tokens that speculation proposed.");
  write("accepted_tokens_total", now.accepted_tokens, "Proposed tokens that were right.");
  write("preemptions_total", now.preemptions, "Times that a sequence had to give up its cache.");
  write("steps_total", now.steps, "Forward passes.");
  write("step_seconds_total", now.step_seconds, "Time in forward passes.");
}

}  // namespace

void Metrics::Histogram::add(Clock::duration time) {
  ++counts[std::ranges::lower_bound(kSeconds, seconds(time)) - kSeconds.begin()];
  sum += seconds(time);
}

void Metrics::Histogram::write(std::string& out, const char* name, const char* help) const {
  declare(out, name, "histogram", help);
  int64_t total = 0;
  for (size_t i = 0; i < counts.size(); ++i) {
    total += counts[i];
    const std::string bound = i < kSeconds.size() ? fmt::format("{}", kSeconds[i]) : "+Inf";
    out += fmt::format("cria_{}_bucket{{le=\"{}\"}} {}\n", name, bound, total);
  }
  out += fmt::format("cria_{0}_sum {1}\ncria_{0}_count {2}\n", name, sum, total);
}

void Metrics::count_response(int status) {
  const std::scoped_lock lock(mutex_);
  ++responses_[status];
}

void Metrics::count_start(int prompts) {
  const std::scoped_lock lock(mutex_);
  active_ += prompts;
}

void Metrics::count_first_token(Clock::duration wait) {
  const std::scoped_lock lock(mutex_);
  to_first_token_.add(wait);
}

void Metrics::count_end(int prompts, Ending ending, Clock::duration time) {
  const std::scoped_lock lock(mutex_);
  active_ -= prompts;
  ++endings_[static_cast<size_t>(ending)];
  if (ending == Ending::completed) to_end_.add(time);
}

/// Measured from an earlier report, far enough back that two scrapers do not disturb each other.
double Metrics::token_rate(int64_t tokens) {
  const Sample now{.tokens = tokens};
  if (now.time - newer_.time >= std::chrono::seconds(5)) older_ = std::exchange(newer_, now);
  return static_cast<double>(tokens - older_.tokens) / seconds(now.time - older_.time);
}

std::string Metrics::report() {
  const Statistics statistics = engine_.statistics();  // may wait, so not under the lock
  const std::scoped_lock lock(mutex_);
  std::string out;
  write_statistics(out, statistics, engine_.info().kv_tokens);
  write_one(out, "tokens_per_second", token_rate(statistics.generated_tokens),
            "Rate of output since a scrape at least 5 s ago.");
  write_one(out, "max_batch", max_batch_, "The most sequences that run at once.");
  write_one(out, "max_queue", max_queue_, "The most unfinished requests.");
  write_one(out, "active_requests", active_, "Requests that are waiting, running or being sent.");

  declare(out, "requests_total", "counter", "Requests that the engine took, by how they ended.");
  size_t index = 0;
  for (const char* ending : {"completed", "cancelled", "failed"}) {
    out += fmt::format("cria_requests_total{{outcome=\"{}\"}} {}\n", ending, endings_[index++]);
  }
  declare(out, "http_responses_total", "counter", "Replies by status, other than to probes.");
  for (const auto& [status, count] : responses_) {
    out += fmt::format("cria_http_responses_total{{code=\"{}\"}} {}\n", status, count);
  }
  to_first_token_.write(out, "time_to_first_token_seconds", "From a request to its first token.");
  to_end_.write(out, "request_duration_seconds", "From a request to its completion.");
  return out;
}

}  // namespace cria::server
