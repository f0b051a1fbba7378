#include <fmt/format.h>

#include <cerrno>
#include <cstdio>
#include <fstream>
#include <future>
#include <iostream>
#include <system_error>

#include "cria/engine.h"
#include "cria/json.h"
#include "tools/cli/batch_lines.h"
#include "tools/cli/batch_monitor.h"
#include "tools/cli/commands.h"
#include "tools/console/console.h"

namespace cria::cli {
namespace {

// Enough to keep a batch full behind one slow line, and never more than the engine's queue holds.
constexpr int kLinesAhead = 4096;

/// Closes the lines when the reader or the writer ends, even by an exception.
struct Closer {
  BatchLines& lines;
  ~Closer() { lines.close(); }
};

Line start_line(Engine& engine, size_t number, std::string_view text) {
  std::string id;
  try {
    const Request request = json::parse_request(text, &id);
    return {number, id, engine.submit(request)};
  } catch (const Error& error) {
    return {number, id, error};
  }
}

void read_lines(std::istream& input, const std::string& name, Engine& engine, BatchLines& lines) {
  const Closer closer{lines};
  std::string line;
  for (size_t number = 1; lines.wait_for_room() && std::getline(input, line); ++number) {
    std::string_view text = line;
    if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);  // a byte-order mark
    if (text.find_first_not_of(" \t\r") != std::string_view::npos) {
      lines.push(start_line(engine, number, text));
    }
  }
  if (input.bad() || std::ferror(stdin) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot read " + name);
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
  const bool piped = arguments.operand == "-";
  const std::string name = piped ? "standard input" : arguments.operand;
  std::ifstream file;
  if (!piped) {
    file.open(name, std::ios::binary);
    if (!file) throw std::system_error(errno, std::generic_category(), "cannot read " + name);
  }
  console::Notices notices;
  Engine engine(console::fetch_model(arguments.model, arguments.engine),
                notices.attach(arguments.engine));
  notices.show();

  BatchLines lines(std::min(kLinesAhead, arguments.engine.max_queue));
  std::future<bool> written =
      std::async(std::launch::async, [&] { return write_results(engine, lines); });
  read_lines(piped ? std::cin : file, name, engine, lines);
  return written.get() ? 0 : 1;
}

}  // namespace cria::cli
