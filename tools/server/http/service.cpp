#include "tools/server/http/service.h"

#include <boost/asio/this_coro.hpp>
#include <openssl/crypto.h>
#include <strings.h>

#include <algorithm>
#include <thread>

#include "tools/console/console.h"
#include "tools/server/caller.h"
#include "tools/server/decompress.h"
#include "tools/server/dialect.h"
#include "tools/server/generation.h"

namespace cria::server {
namespace {

constexpr size_t kLargeBodyBytes = 256 << 10;
/// A stream gives the other connections a turn after this much.
constexpr size_t kPieceBytes = 64 << 10;

/// Takes the same time however much of the key is right.
bool holds_key(const std::string& authorization, std::string_view key) {
  constexpr std::string_view kScheme = "Bearer ";
  if (strncasecmp(authorization.c_str(), kScheme.data(), kScheme.size()) != 0) return false;
  const std::string_view given = std::string_view(authorization).substr(kScheme.size());
  return given.size() == key.size() && CRYPTO_memcmp(given.data(), key.data(), key.size()) == 0;
}

HttpError translate(const Error& error) {
  const ErrorCode code = error.code();
  const int status = code == ErrorCode::invalid_request || code == ErrorCode::unsupported ? 400
                     : code == ErrorCode::queue_full                                      ? 429
                     : code == ErrorCode::cancelled                                       ? 503
                                                                                          : 500;
  // OpenAI's clients look for this code, to shorten a conversation.
  const char* name = error.context_overflow() ? "context_length_exceeded" : to_string(code);
  return {status, name, error.what(), std::string(error.parameter())};
}

Reply refusal(const std::string& path, const HttpError& error) {
  Reply reply = json_reply(dialect_of(path).describe_error(error));
  reply.status = error.status;
  if (error.status == 401) reply.headers["WWW-Authenticate"] = "Bearer";
  if (error.status == 405) reply.headers["Allow"] = find_route(path)->method;
  if (error.status == 429) reply.headers["Retry-After"] = "1";
  // OpenAI's clients would otherwise generate it all again, twice.
  if (error.code == "invalid_output") reply.headers["X-Should-Retry"] = "false";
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
  explicit Run(const asio::any_io_executor& loop) : output_ready(loop) {}

  std::optional<QueuePlace> place;
  Wakeup output_ready;
  std::optional<Generation> generation;
  std::unique_ptr<Writer> writer;
  bool streamed = false;
};

Service::Service(Engine& engine, const EngineOptions& engine_options, const Options& options,
                 OriginPolicy origins)
    : options_(options),
      origins_(std::move(origins)),
      metrics_(engine, engine_options),
      model_{engine, metrics_, options.model_name, std::chrono::system_clock::now(),
             engine_options.max_queue},
      readers_(std::clamp(std::thread::hardware_concurrency(), 8U, 32U)) {}

awaitable<void> Service::serve(Connection& connection) {
  while (connection.takes_requests()) {
    std::optional<Reply> reply;
    try {
      const bool has_request = co_await connection.read_head();
      if (!has_request) break;
      reply = co_await answer(connection);
    } catch (const std::exception&) {
      reply = refusal(connection.head().path, current_failure());
    }
    if (!reply) continue;
    finish_head(connection.head(), *reply);
    co_await connection.send(*reply);
  }
  co_await connection.linger();
}

awaitable<std::optional<Reply>> Service::answer(Connection& connection) {
  const RequestHead& head = connection.head();
  origins_.check(head);
  if (is_preflight(head)) co_return Reply{.status = 204};
  const Route& route = admit(head);
  if (route.read != nullptr) co_return co_await generate(connection, route);
  if (head.method == "POST") co_await read_body(connection);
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
  if (needs_key && !holds_key(head.authorization, options_.api_key)) {
    throw HttpError(401, "invalid_api_key",
                    "the API key is missing or wrong; send it as Authorization: Bearer KEY");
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

awaitable<std::string> Service::read_body(Connection& connection) {
  std::string body = co_await connection.read_body();
  const std::string& encoding = connection.head().content_encoding;
  const Work decode = [&] { body = decompress(body, encoding, options_.max_body); };
  if (!encoding.empty()) co_await readers_.run(decode);
  co_return body;
}

awaitable<std::optional<Reply>> Service::generate(Connection& connection, const Route& route) {
  // The place is taken only after the body has come, so that a slow sender holds none.
  QueuePlace::require_room(unfinished_requests_, model_.max_queue);
  std::string body = co_await read_body(connection);
  const Clock::time_point arrival = Clock::now();
  const asio::any_io_executor loop = co_await asio::this_coro::executor;
  Run run(loop);
  run.place.emplace(unfinished_requests_, model_.max_queue);

  std::optional<Reply> reply;
  const std::stop_token abandoned = connection.abandoned();
  const std::function<void()> wake = run.output_ready.waker();
  const Work submit = [&] {
    if (abandoned.stop_requested()) throw cancellation();
    const std::string text = std::move(body);  // freed before the request runs
    const JsonDocument document = parse_body(text);
    Fields fields(document, text);
    const Caller caller(connection.head(), fields);
    TaskOrReply read = route.read(std::move(fields), model_);
    if (const Json* json = std::get_if<Json>(&read)) {
      reply = json_reply(*json);
      return;
    }
    Task& task = std::get<Task>(read);
    task.request.cache_salt = caller.salt(task.request.cache_salt);
    refuse_huge_reply(task, model_);
    run.generation.emplace(model_, task, arrival, abandoned, wake);
    run.writer = std::move(task.writer);
    run.streamed = task.stream;
  };
  Workers& workers = body.size() > kLargeBodyBytes ? large_body_reader_ : readers_;
  co_await workers.run(submit);

  if (run.streamed) {
    co_await stream(connection, run);
  } else if (run.generation) {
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
  const Work write = [&] { reply = json_reply(run.writer->whole(generation.finish())); };
  co_await writers_.run(write);
  co_return reply;
}

awaitable<void> Service::stream(Connection& connection, Run& run) {
  const Dialect& dialect = dialect_of(connection.head().path);
  Reply head{.content_type = dialect.stream_type};
  head.headers["Cache-Control"] = "no-cache";
  head.headers["X-Accel-Buffering"] = "no";  // or nginx holds the events back
  finish_head(connection.head(), head);
  co_await connection.begin_stream(head);

  Generation& generation = *run.generation;
  std::string piece;
  const Work append_end = [&] {
    dialect.append(run.writer->end(generation.finish()), piece);
    piece += dialect.after_stream;
  };
  try {
    for (;;) {
      while (piece.size() < kPieceBytes) {
        const std::optional<Generation::Part> part = generation.poll();
        if (!part) break;
        dialect.append(run.writer->part(part->prompt, part->delta), piece);
      }
      if (generation.ended()) break;
      if (piece.empty()) {
        co_await run.output_ready.wait();
        continue;
      }
      const bool sent = co_await connection.send_piece(piece);
      if (!sent) co_return;
      piece.clear();
    }
    co_await writers_.run(append_end);
  } catch (const std::exception&) {
    dialect.append({dialect.describe_error(current_failure())}, piece);
  }
  // Before the client can see the end and ask again.
  run.generation.reset();
  run.place.reset();
  co_await connection.end_stream(piece);
}

void Service::finish_head(const RequestHead& head, Reply& reply) {
  const Route* route = find_route(head.path);
  if (route == nullptr || !route->is_probe) metrics_.count_response(reply.status);
  origins_.add_cors_headers(head, reply);
}

HttpError Service::current_failure() {
  if (const Status status = model_.engine.status(); !status.ok() && !engine_failure_reported_) {
    engine_failure_reported_ = true;
    console::report(fmt::format("the engine has failed: {}", status.failure->what()));
  }
  try {
    throw;
  } catch (const HttpError& error) {
    return error;
  } catch (const Error& error) {
    return translate(error);
  } catch (const std::exception& error) {
    return {500, "internal", error.what()};
  }
}

}  // namespace cria::server
