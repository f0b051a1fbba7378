#include "tools/server/http/service.h"

#include <boost/asio/posix/stream_descriptor.hpp>
#include <boost/asio/this_coro.hpp>
#include <fcntl.h>
#include <openssl/crypto.h>
#include <strings.h>

#include <algorithm>

#include "engine/base/host_limits.h"
#include "tools/server/caller.h"
#include "tools/server/decompress.h"
#include "tools/server/dialect.h"
#include "tools/server/failure.h"
#include "tools/server/generation.h"

namespace cria::server {
namespace {

/// Of a body, or of the output that a reply is written from.
constexpr size_t kLargeBytes = 256 << 10;
constexpr std::chrono::milliseconds kWeighingInterval{250};
/// A stream is silent while a prompt is read or a call is written. It is checked this often, and
/// sends a filler if it has been silent for as long.
constexpr std::chrono::seconds kSilence{10};
/// A stream gives the other connections a turn after this much.
constexpr size_t kPieceBytes = 64 << 10;

/// Takes the same time however much of the key is right.
bool is_key(std::string_view given, std::string_view key) {
  return given.size() == key.size() && CRYPTO_memcmp(given.data(), key.data(), key.size()) == 0;
}

bool holds_key(const RequestHead& head, std::string_view key) {
  constexpr std::string_view kScheme = "Bearer ";
  const bool is_bearer =
      strncasecmp(head.authorization.c_str(), kScheme.data(), kScheme.size()) == 0;
  return is_key(head.api_key, key) ||
         (is_bearer && is_key(std::string_view(head.authorization).substr(kScheme.size()), key));
}

bool is_probe(const RequestHead& head) {
  const Route* route = find_route(head.path);
  return route != nullptr && route->is_probe;
}

bool has_constraint(const Request& request) {
  return request.json_schema || request.regex || request.grammar || !request.bad_words.empty() ||
         !request.tools.empty();
}

Reply refusal(const std::string& path, const HttpError& error) {
  Reply reply = json_reply(dialect_of(path).describe_error(error));
  reply.status = error.status;
  if (error.status == 401) reply.headers["WWW-Authenticate"] = "Bearer";
  if (error.status == 405) reply.headers["Allow"] = find_route(path)->method;
  if (error.status == 429) reply.headers["Retry-After"] = "1";
  // Clients would otherwise generate it all again, twice.
  if (error.code == "invalid_output") reply.headers["X-Should-Retry"] = "false";
  return reply;
}

Reply failed_stream(const Dialect& dialect, Writer& writer, const HttpError& error) {
  Reply reply = dialect.stream_head();
  dialect.append(writer.start(), reply.body);
  dialect.append(writer.fail(dialect.describe_error(error)), reply.body);
  return reply;
}

}  // namespace

/// Counts a request as unfinished for as long as it lives. The engine has the same limit, but
/// would refuse only after the work of parsing and tokenizing.
class QueuePlace {
 public:
  static void require_room(int unfinished, int max_queue) {
    if (unfinished < max_queue) return;
    throw Error(ErrorCode::queue_full,
                fmt::format("the queue is full: {} requests are unfinished", max_queue));
  }

  QueuePlace(int& unfinished, int max_queue) : unfinished_(unfinished) {
    require_room(unfinished, max_queue);
    ++unfinished_;
  }
  QueuePlace(const QueuePlace&) = delete;
  QueuePlace& operator=(const QueuePlace&) = delete;
  ~QueuePlace() { --unfinished_; }

 private:
  int& unfinished_;
};

/// What a request holds from its arrival to its last token.
struct Service::Run {
  Run(const asio::any_io_executor& loop, StreamWatcher& watcher, Allowance& its_allowance,
      RequestRecord& its_record, std::stop_token hang_up)
      : allowance(its_allowance),
        record(its_record),
        abandoned(std::move(hang_up)),
        output_ready(loop),
        streams(watcher, output_ready.waker()) {}

  /// Only once the generation has ended.
  Outcome finish() {
    Outcome outcome = generation->finish();
    record.note(outcome);
    return outcome;
  }

  Allowance& allowance;
  RequestRecord& record;
  std::stop_token abandoned;
  std::optional<QueuePlace> place;
  Alarm output_ready;
  StreamWatcher::Group streams;
  std::optional<Generation> generation;
  std::optional<Repeater> weighing;  // only while the event loop alone uses `generation`
  std::unique_ptr<Writer> writer;
  bool streamed = false;
};

Service::Service(Engines& engines, const EngineOptions& engine_options, const Options& options,
                 OriginPolicy origins)
    : options_(options),
      origins_(std::move(origins)),
      metrics_(engines.main, engine_options),
      model_{engines.main, metrics_, options.model_name, std::chrono::system_clock::now(),
             engine_options.max_queue},
      budget_(options.max_buffered),
      readers_(std::clamp(usable_cores(), 8, 32)) {
  if (engines.main.info().embedding) model_.embedder = &model_;
  if (!engines.embedding) return;
  model_.embedder =
      &embedding_model_.emplace(*engines.embedding, metrics_, options.embedding_model_name,
                                model_.loaded_at, model_.max_queue);
}

awaitable<void> Service::pass_on_wakeups() {
  // Asio closes the descriptor that it is given.
  const asio::any_io_executor loop = co_await asio::this_coro::executor;
  asio::posix::stream_descriptor signal(loop, fcntl(watcher_.descriptor(), F_DUPFD_CLOEXEC, 0));
  for (;;) {
    co_await signal.async_wait(asio::posix::stream_descriptor::wait_read, asio::use_awaitable);
    watcher_.dispatch();
  }
}

awaitable<void> Service::serve(Connection& connection) {
  while (connection.takes_requests()) {
    Allowance allowance(budget_);
    RequestRecord record;
    std::optional<Reply> reply;
    try {
      const bool has_request = co_await connection.read_head();
      if (!has_request) break;
      record.start();
      reply = co_await answer(connection, allowance, record);
    } catch (const std::exception&) {
      allowance.release();
      const HttpError failure = current_failure();
      record.note_failure(failure.code);
      reply = refusal(connection.head().path, failure);
    }
    log(connection.head(), reply ? reply->status : 200, record);
    if (!reply) continue;
    finish_head(connection.head(), *reply);
    co_await connection.send(*reply);
  }
  co_await connection.linger();
}

awaitable<std::optional<Reply>> Service::answer(Connection& connection, Allowance& allowance,
                                                RequestRecord& record) {
  const RequestHead& head = connection.head();
  origins_.check(head);
  if (is_preflight(head)) co_return Reply{.status = 204};
  const Route& route = admit(head);
  if (route.read != nullptr) co_return co_await generate(connection, route, allowance, record);
  if (head.method == "POST") co_await read_body(connection, allowance);
  if (!route.may_wait) co_return route.describe(model_);
  Reply reply;
  const Work describe = [&] { reply = route.describe(model_); };
  co_await readers_.run(describe);
  co_return reply;
}

/// The key comes first, so that a stranger does not learn which paths exist.
const Route& Service::admit(const RequestHead& head) const {
  const Route* route = find_route(head.path);
  const bool needs_key = !options_.api_key.empty() && (route == nullptr || route->needs_key);
  if (needs_key && !holds_key(head, options_.api_key)) {
    throw HttpError(
        401, "invalid_api_key",
        "the API key is missing or wrong; send it as Authorization: Bearer KEY or X-Api-Key: KEY");
  }
  if (route == nullptr) {
    throw HttpError(404, "unknown_url", "there is no endpoint " + head.path.substr(0, 80));
  }
  if ((head.method == "HEAD" ? "GET" : head.method) != route->method) {
    throw HttpError(405, "method_not_allowed",
                    fmt::format("use {} here, not {:.80}", route->method, head.method));
  }
  return *route;
}

awaitable<std::string> Service::read_body(Connection& connection, Allowance& allowance) {
  std::string body;
  const Connection::BodySink keep = [&](std::string_view piece) {
    allowance.hold_for_input(body.size() + piece.size());
    body += piece;
  };
  co_await connection.read_body(keep);
  const std::string& encoding = connection.head().content_encoding;
  const Work decode = [&] {
    std::string plain = decompress(body, encoding, options_.max_body);
    allowance.hold_for_input(plain.size());
    body = std::move(plain);
  };
  if (!encoding.empty()) co_await readers_.run(decode);
  co_return body;
}

awaitable<std::optional<Reply>> Service::generate(Connection& connection, const Route& route,
                                                  Allowance& allowance, RequestRecord& record) {
  // The place is taken only after the body has come, so that a slow sender holds none.
  QueuePlace::require_room(unfinished_requests_, model_.max_queue);
  std::string body = co_await read_body(connection, allowance);
  const Clock::time_point arrival = Clock::now();
  const asio::any_io_executor loop = co_await asio::this_coro::executor;
  Run run(loop, watcher_, allowance, record, connection.abandoned());
  run.place.emplace(unfinished_requests_, model_.max_queue);

  std::optional<Reply> reply;
  std::optional<Task> task;
  const Work submit = [&] {
    try {
      run.generation.emplace(model_, *task, allowance, arrival, run.abandoned, run.streams);
    } catch (const Error& error) {
      const Dialect& dialect = dialect_of(connection.head().path);
      if (!task->stream || !error.context_overflow() || !dialect.streams_overflow) throw;
      record.note_failure(to_string(error.code()));
      reply = failed_stream(dialect, *task->writer, current_http_error());
    }
    run.writer = std::move(task->writer);
    run.streamed = task->stream;
    task.reset();
  };
  const bool is_large = body.size() > kLargeBytes;
  const Work read = [&] {
    if (run.abandoned.stop_requested()) throw cancellation();
    const std::string text = std::move(body);  // freed before the request runs
    const JsonDocument document = parse_body(text);
    TaskOrReply asked = read_for_caller(route, connection.head(), Fields(document, text), model_);
    if (Json* json = std::get_if<Json>(&asked)) {
      reply = json_reply(std::move(*json));
      return;
    }
    task = std::get<Task>(std::move(asked));
    if (is_large || !has_constraint(task->request)) submit();
  };
  Workers& workers = is_large ? large_body_reader_ : readers_;
  co_await workers.run(read);
  if (task) co_await constraint_readers_.run(submit);

  if (reply) {
    allowance.hold_for_output(reply->body.size());
    co_return reply;
  }
  run.weighing.emplace(loop, kWeighingInterval, [&run] { run.generation->weigh_output(); });
  if (run.streamed) {
    co_await stream(connection, run);
  } else {
    reply = co_await collect(run);
  }
  co_return reply;
}

awaitable<Reply> Service::collect(Run& run) {
  Generation& generation = *run.generation;
  for (;;) {
    while (generation.poll()) continue;  // the results will hold these parts
    if (generation.ended()) break;
    co_await run.output_ready.wait();
  }
  Reply reply;
  const Work write = [&] {
    Reply written = json_reply(run.writer->whole(run.finish()));
    run.allowance.hold_for_output(written.body.size());
    reply = std::move(written);
  };
  co_await write_ending(run, write);
  co_return reply;
}

awaitable<void> Service::stream(Connection& connection, Run& run) {
  const Dialect& dialect = dialect_of(connection.head().path);
  Reply head = dialect.stream_head();
  finish_head(connection.head(), head);
  co_await connection.begin_stream(head);

  Generation& generation = *run.generation;
  std::string piece;
  const Work append_end = [&] {
    std::string ending = piece;
    dialect.append(run.writer->end(run.finish()), ending);
    ending += dialect.after_stream;
    run.allowance.hold_for_output(ending.size());
    piece = std::move(ending);
  };
  const asio::any_io_executor loop = co_await asio::this_coro::executor;
  const Repeater ticks(loop, kSilence, run.output_ready.waker());
  Clock::time_point last_sent = Clock::now();
  try {
    dialect.append(run.writer->start(), piece);
    for (;;) {
      while (piece.size() < kPieceBytes) {
        const std::optional<Generation::Part> part = generation.poll();
        if (!part) break;
        const std::optional<PromptProgress>& progress = part->delta.prompt_progress;
        dialect.append(progress ? run.writer->progress(*progress)
                                : run.writer->part(part->prompt, part->delta),
                       piece);
      }
      if (generation.ended()) break;
      if (piece.empty() && Clock::now() - last_sent >= kSilence) piece = dialect.filler;
      if (piece.empty()) {
        co_await run.output_ready.wait();
        continue;
      }
      const bool sent = co_await connection.send_piece(piece);
      if (!sent) {
        run.record.note_failure(to_string(ErrorCode::cancelled));
        co_return;
      }
      piece.clear();
      last_sent = Clock::now();
    }
    co_await write_ending(run, append_end);
  } catch (const std::exception&) {
    const HttpError failure = current_failure();
    run.record.note_failure(failure.code);
    dialect.append(run.writer->fail(dialect.describe_error(failure)), piece);
  }
  // Before the client can see the end and ask again.
  run.weighing.reset();
  run.generation.reset();
  run.place.reset();
  co_await connection.end_stream(piece);
}

/// Runs `write`, which finishes the generation, on a worker.
awaitable<void> Service::write_ending(Run& run, Work write) {
  run.weighing.reset();
  run.generation->weigh_output();
  run.generation->poll();  // throws if the output has just outgrown its limit
  Workers& workers = run.allowance.size() > kLargeBytes ? large_reply_writer_ : writers_;
  const Work write_if_wanted = [&] {
    if (run.abandoned.stop_requested()) throw cancellation();
    write();
  };
  co_await workers.run(write_if_wanted);
}

void Service::log(const RequestHead& head, int status, const RequestRecord& record) const {
  if (options_.logs_requests && !is_probe(head)) log_line(record.line(head, status));
}

void Service::finish_head(const RequestHead& head, Reply& reply) {
  if (!is_probe(head)) metrics_.count_response(reply.status);
  origins_.add_cors_headers(head, reply);
}

HttpError Service::current_failure() {
  for (const Model* model : model_.all()) {
    const Status status = model->engine.status();
    if (status.ok() || std::exchange(engine_failure_reported_, true)) continue;
    log_line(fmt::format("the engine has failed: {}", status.error->what()));
  }
  return current_http_error();
}

}  // namespace cria::server
