#include <fmt/format.h>

#include <future>
#include <string>

#include "cria/engine.h"
#include "cria/json.h"
#include "tools/cli/batch_lines.h"
#include "tools/cli/batch_monitor.h"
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

/// An engine that is full of this batch's own lines has room again when some have ended.
Stream submit_when_room(Engine& engine, const Request& request, BatchLines& lines) {
  for (;;) {
    const size_t written = lines.counts().written;
    try {
      return engine.submit(request);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::queue_full || !lines.wait_for_more_than(written)) throw;
    }
  }
}

Line start_line(Engine& engine, BatchLines& lines, size_t number, std::string_view text) {
  std::string id;
  try {
    const Request request = json::parse_request(text, &id);
    return {number, id, submit_when_room(engine, request, lines),
            load_of(request, text.size(), engine.info().max_context)};
  } catch (const Error& error) {
    return {number, id, error, {.lines = 1, .text_bytes = id.size()}};
  }
}

/// Passes over the rest of a line that is too long, unless it may have no end.
Line refuse_long_line(Input& input, size_t number, std::string& scratch) {
  const std::string cause =
      fmt::format("the request is longer than {} MiB", json::kMaxRequestBytes >> 20);
  if (input.read_line(scratch, json::kMaxRequestBytes) == Input::Found::too_much) {
    throw Error(ErrorCode::invalid_request,
                fmt::format("line {}: {}, and shows no end; the rest of {} was not read", number,
                            cause, input.name()));
  }
  return {number, "", Error(ErrorCode::invalid_request, cause), {.lines = 1}};
}

void read_lines(Input& input, Engine& engine, BatchLines& lines) {
  const Closer closer{lines};
  for (size_t number = 1; lines.wait_for_room(); ++number) {
    std::string line;
    const Input::Found found = input.read_line(line, json::kMaxRequestBytes);
    if (found == Input::Found::end) return;
    std::string_view text = line;
    if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);  // a byte-order mark
    if (found == Input::Found::too_much) {
      lines.push(refuse_long_line(input, number, line));
    } else if (text.find_first_not_of(" \t\r") != std::string_view::npos) {
      lines.push(start_line(engine, lines, number, text));
    }
  }
}

Result outcome_of(Line& line) {
  if (const auto* refusal = std::get_if<Error>(&line.outcome)) return {.error = *refusal};
  try {
    return std::get<Stream>(line.outcome).result();
  } catch (const Error& error) {
    return {.error = error};
  }
}

/// Returns whether every line succeeded.
bool write_results(const Engine& engine, BatchLines& lines) {
  const Closer closer{lines};
  BatchMonitor monitor(engine, lines);
  bool all_succeeded = true;
  for (; Line* line = lines.wait_for_oldest(); lines.pop()) {
    const Result result = outcome_of(*line);
    all_succeeded = all_succeeded && !result.error;
    monitor.without_progress([&] {
      console::print(json::format(result, line->id) + "\n");
      if (result.error)
        console::report(fmt::format("line {}: {}", line->number, result.error->what()));
    });
  }
  monitor.finish();
  return all_succeeded;
}

}  // namespace

int run_batch(const Arguments& arguments) {
  BatchLines lines(arguments.engine.max_batch);
  Input input(arguments.operand, lines.closing());
  console::Notices notices;
  Engine engine = console::open_engine(arguments.model, notices.attach(arguments.engine));
  notices.show();

  std::future<bool> written =
      std::async(std::launch::async, [&] { return write_results(engine, lines); });
  read_lines(input, engine, lines);
  return written.get() ? 0 : 1;
}

}  // namespace cria::cli
