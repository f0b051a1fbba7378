#include <fmt/format.h>

#include <future>
#include <string>

#include "cria/engine.h"
#include "cria/json.h"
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

/// Turns the input's lines into jobs.
struct BatchReader {
  Input& input;
  const BatchDefaults& defaults;
  Engine& engine;
  server::LocalService& service;
  BatchLines& lines;
  BatchOutput& output;

  void read_all() const {
    const Closer closer{lines};
    bool is_openai = false;
    for (size_t number = 1; lines.wait_for_room(); ++number) {
      std::string buffer;
      const Input::Found found = input.read_line(buffer, json::kMaxRequestBytes);
      if (found == Input::Found::end) break;
      const std::string_view text = trim_saved_line(buffer);
      if (found == Input::Found::text && text.empty()) continue;
      const RequestLine line = found == Input::Found::text
                                   ? RequestLine(text, is_openai)
                                   : RequestLine(skip_long_line(number, buffer), is_openai);
      is_openai = line.is_openai;
      std::optional<Answer> earlier = output.earlier_answer(line, number);
      lines.push({number, earlier ? settled_job(*std::move(earlier)) : start(line)});
    }
    if (!lines.closing().stop_requested()) output.require_no_more();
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

  /// Passes over the rest of a line that is too long, unless it may have no end.
  Error skip_long_line(size_t number, std::string& scratch) const {
    const std::string cause =
        fmt::format("the request is longer than {} MiB", json::kMaxRequestBytes >> 20);
    if (input.read_line(scratch, json::kMaxRequestBytes) == Input::Found::too_much) {
      throw Error(ErrorCode::invalid_request,
                  fmt::format("line {}: {}, and shows no end; the rest of {} was not read", number,
                              cause, input.name()));
    }
    return {ErrorCode::invalid_request, cause};
  }
};

/// Returns whether every line succeeded.
bool write_results(const Engine& engine, BatchLines& lines, BatchOutput& output) {
  const Closer closer{lines};
  BatchMonitor monitor(engine, lines);
  bool all_succeeded = true;
  for (; Line* line = lines.wait_for_oldest(); lines.pop()) {
    const Answer answer = line->job->finish();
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
  engine = console::open_engine(arguments.model, notices.attach(arguments.engine));
  service.emplace(*engine, arguments.engine, console::name_in_replies(arguments.model.name));
  notices.show();
  if (const size_t kept = output.finished_before(); kept > 0) {
    console::report(fmt::format("resuming: {} has {} finished result{}", arguments.output, kept,
                                kept == 1 ? "" : "s"));
  }

  std::future<bool> written =
      std::async(std::launch::async, [&] { return write_results(*engine, lines, output); });
  BatchReader{input, defaults, *engine, *service, lines, output}.read_all();
  return written.get() ? 0 : 1;
}

}  // namespace cria::cli
