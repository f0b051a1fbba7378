#include "tools/server/service.h"

#include <openssl/crypto.h>
#include <strings.h>

#include <algorithm>
#include <span>

#include "tools/console/console.h"
#include "tools/server/caller.h"
#include "tools/server/generation.h"
#include "tools/server/ollama.h"
#include "tools/server/openai.h"

namespace cria::server {
namespace {

/// How an API frames its streams and words its errors.
struct Dialect {
  const char* stream_type;
  const char* before_event;
  const char* after_event;
  const char* after_stream;
  Json (*describe_error)(const HttpError&);

  void frame(std::span<const Json> events, std::string& out) const {
    for (const Json& event : events) out.append(before_event).append(event.text()) += after_event;
  }
};

const Dialect& dialect_of(std::string_view path) {
  static constexpr Dialect kOpenAi{"text/event-stream", "data: ", "\n\n", "data: [DONE]\n\n",
                                   openai::describe_error};
  static constexpr Dialect kOllama{"application/x-ndjson", "", "\n", "", ollama::describe_error};
  return path.starts_with("/api/") ? kOllama : kOpenAi;
}

/// Either describes the model or runs it.
struct Route {
  std::string_view method;
  std::string_view path;  ///< A final slash takes any name after it.
  Json (*describe)(const Model&);
  Task (*read)(Fields, const Model&);

  [[nodiscard]] bool matches(std::string_view asked) const {
    return path.ends_with('/') ? asked.starts_with(path) : asked == path;
  }
};

Json version(const Model&) { return Json::object({{"version", CRIA_VERSION}}); }

constexpr Route kRoutes[] = {
    {"POST", "/v1/completions", nullptr, openai::read_completion},
    {"POST", "/v1/chat/completions", nullptr, openai::read_chat},
    {"GET", "/v1/models", openai::list_models},
    {"GET", "/v1/models/", openai::describe_model},
    {"POST", "/api/generate", nullptr, ollama::read_generate},
    {"POST", "/api/chat", nullptr, ollama::read_chat},
    {"GET", "/api/tags", ollama::list_models},
    {"GET", "/api/ps", ollama::list_models},
    {"POST", "/api/show", ollama::show_model},
    {"GET", "/api/version", version},
};

const Route* find_route(std::string_view path) {
  const Route* found =
      std::ranges::find_if(kRoutes, [&](const Route& route) { return route.matches(path); });
  return found == std::end(kRoutes) ? nullptr : found;
}

/// These need no key. Ollama's clients ask for / to see whether it is up.
bool is_health_check(std::string_view path) { return path == "/health" || path == "/"; }

/// These are not counted in the metrics.
bool is_probe(std::string_view path) { return is_health_check(path) || path == "/metrics"; }

std::string_view method_of(std::string_view path) {
  return is_probe(path) ? "GET" : find_route(path)->method;
}

/// Its time does not depend on how much of the key is right.
bool holds_key(const std::string& authorization, std::string_view key) {
  constexpr std::string_view kScheme = "Bearer ";
  if (strncasecmp(authorization.c_str(), kScheme.data(), kScheme.size()) != 0) return false;
  const std::string_view given = std::string_view(authorization).substr(kScheme.size());
  return given.size() == key.size() && CRYPTO_memcmp(given.data(), key.data(), key.size()) == 0;
}

HttpError translate(const Error& error) {
  const ErrorCode code = error.code();
  // Clients look for this code, to shorten a conversation.
  if (std::string_view(error.what()).starts_with("the prompt has ")) {
    return {400, "context_length_exceeded", error.what()};
  }
  const int status = code == ErrorCode::invalid_request || code == ErrorCode::unsupported ? 400
                     : code == ErrorCode::queue_full                                      ? 429
                     : code == ErrorCode::cancelled                                       ? 503
                                                                                          : 500;
  return {status, to_string(code), error.what()};
}

Error full_queue(int most) {
  return {ErrorCode::queue_full,
          fmt::format("the queue is full: {} requests are unfinished", most)};
}

/// One of the queue's places, for as long as it lives. The engine would refuse too, but only after
/// the work of parsing and tokenizing.
class Place {
 public:
  Place(std::atomic<int>& taken, int most) : taken_(taken) {
    for (int seen = taken; seen < most;) {
      if (taken.compare_exchange_weak(seen, seen + 1)) return;
    }
    throw full_queue(most);
  }
  Place(const Place&) = delete;
  Place& operator=(const Place&) = delete;
  ~Place() { --taken_; }

 private:
  std::atomic<int>& taken_;
};

/// Appends every event that is ready, waiting for the first. Returns false with the last.
bool continue_stream(Generation& generation, Writer& writer, const Dialect& dialect,
                     std::string& out) {
  constexpr size_t kEnoughBytes = 64 << 10;
  while (const std::optional<Generation::Part> part = generation.next()) {
    dialect.frame(writer.part(part->prompt, part->delta), out);
    if (out.size() >= kEnoughBytes || !generation.ready()) return true;
  }
  dialect.frame(writer.end(generation.finish()), out);
  out += dialect.after_stream;
  return false;
}

}  // namespace

Service::Service(Engine& engine, const EngineOptions& engine_options, const Options& options,
                 OriginPolicy origins)
    : model_{engine, options.model_name, std::chrono::system_clock::now(),
             engine_options.max_queue},
      api_key_(options.api_key),
      origins_(std::move(origins)),
      metrics_(engine, engine_options) {}

Reply Service::answer(const Call& call) {
  Reply reply;
  try {
    reply = route(call);
    if (!is_probe(call.path)) metrics_.count_response(reply.status);
  } catch (const std::exception&) {
    reply = refuse(call.path, current_error());
  }
  origins_.add_cors_headers(call, reply);
  return reply;
}

Reply Service::refuse(const std::string& path, const HttpError& error) {
  if (!is_probe(path)) metrics_.count_response(error.status);
  Reply reply{.body = dialect_of(path).describe_error(error).text(), .status = error.status};
  if (error.status == 401) reply.headers["WWW-Authenticate"] = "Bearer";
  if (error.status == 405) reply.headers["Allow"] = method_of(path);
  if (error.status == 429) reply.headers["Retry-After"] = "1";
  // OpenAI's clients would otherwise generate it all again, twice.
  if (error.code == "invalid_output") reply.headers["X-Should-Retry"] = "false";
  return reply;
}

Reply Service::route(const Call& call) {
  const std::string& path = call.path;
  origins_.check(call);
  if (is_preflight(call)) return {.status = 204};
  if (!is_health_check(path) && !api_key_.empty() && !holds_key(call.authorization, api_key_)) {
    throw HttpError(401, "invalid_api_key",
                    "the API key is missing or wrong; send it as Authorization: Bearer KEY");
  }
  const Route* found = find_route(path);
  if (found == nullptr && !is_probe(path)) {
    throw HttpError(404, "unknown_url", fmt::format("there is no endpoint {}", path.substr(0, 80)));
  }
  if ((call.method == "HEAD" ? "GET" : call.method) != method_of(path)) {
    throw HttpError(405, "method_not_allowed",
                    fmt::format("use {} here, not {}", method_of(path), call.method));
  }

  if (path == "/metrics") return {metrics_.report(), "text/plain; version=0.0.4; charset=utf-8"};
  if (is_health_check(path)) {
    if (engine_failed_) throw HttpError(503, "engine_failed", "the engine has failed; restart it");
    return {Json::object({{"status", "ok"}}).text()};
  }
  if (found->read != nullptr) return generate(call, found->read);
  if (call.read_body) call.read_body();
  return {found->describe(model_).text()};
}

Reply Service::generate(const Call& call, Task (*read)(Fields, const Model&)) {
  // The place is taken only after the body has come, so that a slow sender holds none.
  if (places_taken_ >= model_.max_queue) throw full_queue(model_.max_queue);
  std::string body = call.read_body();
  const Clock::time_point arrival = Clock::now();
  auto place = std::make_shared<Place>(places_taken_, model_.max_queue);
  // Parsing and tokenizing take many times a body's size in memory, so large ones take turns.
  constexpr size_t kLargeBody = 256 << 10;
  std::unique_lock turn(large_body_mutex_, std::defer_lock);
  if (body.size() > kLargeBody) turn.lock();
  if (call.abandoned.stop_requested()) throw cancellation();
  Fields fields(std::exchange(body, {}));
  const Caller caller(call, fields);
  Task task = read(std::move(fields), model_);
  task.request.cache_salt = caller.salt(task.request.cache_salt);
  if (task.prompts.empty()) return {task.writer->whole({}).text()};
  refuse_huge_reply(task, model_);
  auto generation =
      std::make_shared<Generation>(model_.engine, task, metrics_, arrival, call.abandoned);
  turn = {};
  if (!task.stream) return {task.writer->whole(generation->finish()).text()};

  const Dialect& dialect = dialect_of(call.path);
  // The second header keeps nginx from holding the events back.
  Reply reply{.content_type = dialect.stream_type,
              .headers = {{"Cache-Control", "no-cache"}, {"X-Accel-Buffering", "no"}}};
  reply.stream = [this, &dialect, place = std::move(place), generation = std::move(generation),
                  writer = std::shared_ptr(std::move(task.writer))](std::string& out) mutable {
    try {
      if (continue_stream(*generation, *writer, dialect, out)) return true;
    } catch (const std::exception&) {
      dialect.frame(std::array{dialect.describe_error(current_error())}, out);
    }
    // Before the client can see the end, and ask again.
    generation.reset();
    place.reset();
    return false;
  };
  return reply;
}

HttpError Service::current_error() {
  try {
    throw;
  } catch (const HttpError& error) {
    return error;
  } catch (const Error& error) {
    HttpError translated = translate(error);
    if (translated.status == 500) check_engine();
    return translated;
  } catch (const std::exception& error) {
    return {500, "internal", error.what()};
  }
}

/// A failure may be one request's alone. An engine that has failed refuses even an empty one.
void Service::check_engine() {
  try {
    model_.engine.submit({.prompt = std::vector<Token>{0}, .max_tokens = 0}).cancel();
  } catch (const Error& error) {
    if (translate(error).status != 500 || engine_failed_.exchange(true)) return;
    console::report(fmt::format("the engine has failed: {}", error.what()));
  }
}

}  // namespace cria::server
