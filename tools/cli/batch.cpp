#include <fmt/format.h>

#include <filesystem>
#include <future>
#include <string>
#include <type_traits>

#include "cria/engine.h"
#include "cria/json.h"
#include "tools/cli/batch/digest.h"
#include "tools/cli/batch/lines.h"
#include "tools/cli/batch/monitor.h"
#include "tools/cli/batch/openai_job.h"
#include "tools/cli/batch/output.h"
#include "tools/cli/commands.h"
#include "tools/cli/input.h"
#include "tools/console/console.h"
#include "tools/console/fetch.h"

namespace cria::cli {
namespace {

/// Closes the lines when the reader or the writer ends, even by an exception.
struct Closer {
  BatchLines& lines;
  ~Closer() { lines.close(); }
};

/// The input's lines that are not blank.
struct RequestLines {
  Input& input;
  size_t number = 0;  ///< Of the latest.
  bool is_openai = false;
  std::string buffer{};

  /// Valid until the next call. Nothing at the end.
  std::optional<RequestLine> next() {
    for (;;) {
      ++number;
      const Input::Found found = input.read_line(buffer, json::kMaxRequestBytes);
      if (found == Input::Found::end) return std::nullopt;
      const std::string_view text = trim_saved_line(buffer);
      if (found == Input::Found::text && text.empty()) continue;
      RequestLine line = found == Input::Found::text ? RequestLine(text, is_openai)
                                                     : RequestLine(skip_long_line(), is_openai);
      is_openai = line.is_openai;
      return line;
    }
  }

  /// Passes over the rest of a line that is too long, unless it may have no end.
  Error skip_long_line() {
    const std::string cause =
        fmt::format("the request is longer than {} MiB", json::kMaxRequestBytes >> 20);
    if (input.read_line(buffer, json::kMaxRequestBytes) == Input::Found::too_much) {
      throw Error(ErrorCode::invalid_request,
                  fmt::format("line {}: {}, and shows no end; the rest of {} was not read", number,
                              cause, input.name()));
    }
    return {ErrorCode::invalid_request, cause};
  }
};

/// Refuses another batch's results before the model is loaded, if the input can be read twice.
void check_earlier_results(const Arguments& arguments, const BatchDefaults& defaults,
                           BatchOutput& output) {
  size_t unchecked = output.finished_before();
  if (unchecked == 0 || arguments.operand == "-" ||
      !std::filesystem::is_regular_file(arguments.operand))
    return;
  Input input(arguments.operand);
  for (RequestLines requests{input}; unchecked > 0;) {
    const std::optional<RequestLine> line = requests.next();
    if (!line) {
      output.require_no_more();
      break;
    }
    const std::string digest = digest_of(*line, defaults, arguments);
    if (output.earlier_answer(*line, requests.number, digest)) --unchecked;
  }
  output.rewind();
}

/// Turns the input's lines into jobs.
struct BatchReader {
  const Arguments& arguments;
  Input& input;
  const BatchDefaults& defaults;
  Engine& engine;
  server::LocalService& service;
  BatchLines& lines;
  BatchOutput& output;

  void read_all() const {
    const Closer closer{lines};
    for (RequestLines requests{input}; lines.wait_for_room();) {
      const std::optional<RequestLine> line = requests.next();
      if (!line) break;
      const std::string digest =
          arguments.output == "-" ? "" : digest_of(*line, defaults, arguments);
      std::optional<Answer> earlier =
          or_cancel([&] { return output.earlier_answer(*line, requests.number, digest); });
      lines.push({requests.number, line->is_openai, digest,
                  earlier ? settled_job(*std::move(earlier)) : start(*line)});
    }
    if (!lines.closing().stop_requested()) or_cancel([&] { output.require_no_more(); });
  }

  /// A refusal to resume does not wait for the lines that are running.
  template <class Check>
  [[nodiscard]] std::invoke_result_t<Check> or_cancel(const Check& check) const {
    try {
      return check();
    } catch (const Error&) {
      lines.cancel();
      throw;
    }
  }

  /// An engine that is full of this batch's own lines has room again when some have ended.
  [[nodiscard]] std::unique_ptr<BatchJob> start(const RequestLine& line) const {
    for (;;) {
      const size_t written = lines.counts().written;
      try {
        return line.is_openai ? start_openai_request(service, engine.info(), line, defaults)
                              : start_request(engine, line, defaults);
      } catch (const Error& error) {
        if (error.code() == ErrorCode::queue_full && lines.wait_for_more_than(written)) continue;
        return settled_job((line.is_openai ? failed_openai_request : failed_request)(line, error));
      }
    }
  }
};

/// Returns whether every line succeeded.
bool write_results(const Engine& engine, BatchLines& lines, BatchOutput& output) {
  const Closer closer{lines};
  BatchMonitor monitor(engine, lines);
  bool all_succeeded = true;
  for (; Line* line = lines.wait_for_oldest(); lines.pop()) {
    Answer answer = line->job->finish();
    if (!line->digest.empty() && !answer.is_kept) {
      answer.json = with_digest(std::move(answer.json), line->is_openai, line->digest);
    }
    all_succeeded = all_succeeded && answer.failure.empty();
    monitor.without_progress([&] {
      output.write(answer);
      if (!answer.failure.empty())
        console::report(fmt::format("line {}: {}", line->number, answer.failure));
    });
  }
  output.finish();
  monitor.finish();
  return all_succeeded;
}

}  // namespace

int run_batch(const Arguments& arguments) {
  const BatchDefaults defaults(arguments.request);
  // The jobs in `lines` use these three, which must therefore outlive it.
  console::Notices notices;
  std::optional<Engine> engine;
  std::optional<server::LocalService> service;
  BatchLines lines(arguments.engine.max_batch);
  Input input(arguments.operand, lines.closing());
  BatchOutput output(arguments.output);
  check_earlier_results(arguments, defaults, output);
  engine = console::open_engine(arguments.model, notices.attach(arguments.engine));
  service.emplace(*engine, arguments.engine, console::name_in_replies(arguments.model.name));
  notices.show();
  if (const size_t kept = output.finished_before(); kept > 0) {
    console::report(fmt::format("resuming: {} has {} finished result{}", arguments.output, kept,
                                kept == 1 ? "" : "s"));
  }

  std::future<bool> written =
      std::async(std::launch::async, [&] { return write_results(*engine, lines, output); });
  BatchReader{arguments, input, defaults, *engine, *service, lines, output}.read_all();
  return written.get() ? 0 : 1;
}

}  // namespace cria::cli
