#include <fmt/core.h>

#include <cerrno>
#include <condition_variable>
#include <deque>
#include <fstream>
#include <future>
#include <iostream>
#include <mutex>
#include <optional>
#include <system_error>
#include <variant>

#include "cria/engine.h"
#include "cria/json.h"
#include "tools/cli/commands.h"
#include "tools/cli/console.h"

namespace cria::cli {
namespace {

struct Line {
  size_t number;
  std::string id;
  std::variant<Stream, Error> outcome;
};

/// Hands lines from the reading thread to the writing one, so that a result is written when it is
/// ready even while the input is silent.
class LineQueue {
 public:
  explicit LineQueue(size_t capacity) : capacity_(capacity) {}

  /// False if the other side has gone.
  bool push(Line line) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return closed_ || lines_.size() < capacity_; });
    lines_.push_back(std::move(line));
    changed_.notify_all();
    return !closed_;
  }

  std::optional<Line> pop() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return closed_ || !lines_.empty(); });
    if (lines_.empty()) return std::nullopt;
    std::optional<Line> line = std::move(lines_.front());
    lines_.pop_front();
    changed_.notify_all();
    return line;
  }

  /// Closes the queue when its side is done, however that came about.
  struct Closer {
    LineQueue& queue;
    ~Closer() {
      const std::scoped_lock lock(queue.mutex_);
      queue.closed_ = true;
      queue.changed_.notify_all();
    }
  };

 private:
  size_t capacity_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<Line> lines_;
  bool closed_ = false;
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

void read_lines(std::istream& input, const std::string& name, Engine& engine, LineQueue& queue) {
  const LineQueue::Closer closer{queue};
  std::string line;
  for (size_t number = 1; std::getline(input, line); ++number) {
    std::string_view text = line;
    if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);  // a byte-order mark
    if (text.find_first_not_of(" \t\r") == std::string_view::npos) continue;
    if (!queue.push(start_line(engine, number, text))) return;
  }
  if (input.bad()) throw std::system_error(errno, std::generic_category(), "cannot read " + name);
}

/// Returns whether every line succeeded.
bool write_results(LineQueue& queue) {
  const LineQueue::Closer closer{queue};
  bool all_succeeded = true;
  while (std::optional<Line> line = queue.pop()) {
    try {
      if (const auto* refusal = std::get_if<Error>(&line->outcome)) throw Error(*refusal);
      print(json::format(std::get<Stream>(line->outcome).result(), line->id) + "\n");
    } catch (const Error& error) {
      all_succeeded = false;
      print(json::format(error, line->id) + "\n");
      report(fmt::format("line {}: {}", line->number, error.what()));
    }
  }
  return all_succeeded;
}

}  // namespace

int run_batch(const Arguments& arguments) {
  const std::string& name = arguments.operand;
  std::ifstream file;
  if (name != "-") {
    file.open(name, std::ios::binary);
    if (!file) throw std::system_error(errno, std::generic_category(), "cannot read " + name);
  }
  Notices notices;
  Engine engine(fetch_model(arguments.model), notices.attach(arguments.engine));
  notices.show();

  // Each thread holds one more line, and the engine's own queue must never be found full.
  LineQueue queue(arguments.engine.max_queue - 2);
  std::future<bool> written = std::async(std::launch::async, write_results, std::ref(queue));
  read_lines(name == "-" ? std::cin : file, name, engine, queue);
  return written.get() ? 0 : 1;
}

}  // namespace cria::cli
