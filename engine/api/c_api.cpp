#include "cria/c_api.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <cstring>
#include <string>
#include <variant>

#include "cria/engine.h"
#include "cria/json.h"
#include "engine/base/errors.h"

// NOLINTBEGIN(readability-identifier-naming): the names are C's
struct cria_engine {
  cria::Engine engine;
};

struct cria_stream {
  std::variant<cria::Stream, cria::EmbeddingStream> held;
  std::string id;

  cria::Stream& stream() {
    return std::visit([](cria::Stream& either) -> cria::Stream& { return either; }, held);
  }
};

struct cria_wakeup {
  cria::Wakeup wakeup;
};
// NOLINTEND(readability-identifier-naming)

namespace {

namespace json = cria::json;

char* copy_out(const std::string& text) {
  char* copy = strdup(text.c_str());
  if (copy == nullptr) throw std::bad_alloc();
  return copy;
}

template <class T>
T* required(T* pointer, const char* name) {
  if (pointer != nullptr) return pointer;
  throw cria::Error(cria::ErrorCode::invalid_request, fmt::format("{} is NULL", name));
}

/// Turns a failure into null, and JSON in `*error`. The request's `id` is read only then, so `call`
/// may fill it in. A thread that is being ended has to unwind through here, as Python's do at exit.
template <class Call>
auto guarded(char** error, const std::string& id, const Call& call) -> decltype(call()) {
  if (error != nullptr) *error = nullptr;
  try {
    try {
      return call();
    } catch (const std::exception&) {
      if (error != nullptr) *error = copy_out(json::format(cria::current_error(), id));
    }
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): no memory for the message
  }
  return nullptr;
}

}  // namespace

const char* cria_version() { return CRIA_VERSION; }

void cria_free(char* text) { std::free(text); }

cria_engine* cria_engine_open(const char* model, const char* options, char** error) {
  return guarded(error, {}, [&] {
    return new cria_engine{cria::Engine(required(model, "model"),
                                        json::parse_options(options != nullptr ? options : "{}"))};
  });
}

void cria_engine_close(cria_engine* engine) { delete engine; }

char* cria_engine_info(const cria_engine* engine, char** error) {
  return guarded(error, {},
                 [&] { return copy_out(json::format(required(engine, "engine")->engine.info())); });
}

char* cria_engine_statistics(const cria_engine* engine, char** error) {
  return guarded(error, {}, [&] {
    return copy_out(json::format(required(engine, "engine")->engine.statistics()));
  });
}

char* cria_engine_status(const cria_engine* engine, char** error) {
  return guarded(error, {}, [&] {
    return copy_out(json::format(required(engine, "engine")->engine.status()));
  });
}

char* cria_tokenize(const cria_engine* engine, const char* text, char** error) {
  return guarded(error, {}, [&] {
    const auto tokens = required(engine, "engine")->engine.tokenize(required(text, "text"));
    return copy_out(fmt::format("[{}]", fmt::join(tokens, ",")));
  });
}

char* cria_tokenize_plain(const cria_engine* engine, const char* text, char** error) {
  return guarded(error, {}, [&] {
    const auto tokens = required(engine, "engine")->engine.tokenize_plain(required(text, "text"));
    return copy_out(fmt::format("[{}]", fmt::join(tokens, ",")));
  });
}

char* cria_render_chat(const cria_engine* engine, const char* request, char** error) {
  return guarded(error, {}, [&] {
    const cria::Request chat = json::parse_request(required(request, "request"));
    return copy_out(json::format(required(engine, "engine")->engine.render_chat(chat)));
  });
}

char* cria_generate(cria_engine* engine, const char* request, cria_delta_callback on_delta,
                    void* user_data, char** error) {
  std::string id;
  return guarded(error, id, [&] {
    const cria::Request parsed = json::parse_request(required(request, "request"), &id);
    cria::DeltaCallback forward;
    if (on_delta != nullptr) {
      forward = [&](const cria::Delta& delta) {
        return on_delta(json::format(delta, id).c_str(), user_data) == 0;
      };
    }
    return copy_out(json::format(required(engine, "engine")->engine.generate(parsed, forward), id));
  });
}

char* cria_embed(cria_engine* engine, const char* request, char** error) {
  std::string id;
  return guarded(error, id, [&] {
    const auto parsed = json::parse_embedding_request(required(request, "request"), &id);
    return copy_out(json::format(required(engine, "engine")->engine.embed(parsed), id));
  });
}

cria_stream* cria_submit(cria_engine* engine, const char* request, char** error) {
  std::string id;
  return guarded(error, id, [&] {
    const cria::Request parsed = json::parse_request(required(request, "request"), &id);
    return new cria_stream{required(engine, "engine")->engine.submit(parsed), id};
  });
}

cria_stream* cria_submit_embedding(cria_engine* engine, const char* request, char** error) {
  std::string id;
  return guarded(error, id, [&] {
    const auto parsed = json::parse_embedding_request(required(request, "request"), &id);
    return new cria_stream{required(engine, "engine")->engine.submit_embedding(parsed), id};
  });
}

char* cria_stream_next(cria_stream* stream, char** error) {
  std::string id;
  return guarded(error, id, [&]() -> char* {
    id = required(stream, "stream")->id;
    const std::optional<cria::Delta> delta = stream->stream().next();
    return delta ? copy_out(json::format(*delta, id)) : nullptr;
  });
}

int cria_stream_wait(cria_stream* stream, int milliseconds) {
  return stream == nullptr || stream->stream().wait_for(std::chrono::milliseconds(milliseconds))
             ? 1
             : 0;
}

char* cria_stream_result(cria_stream* stream, char** error) {
  std::string id;
  return guarded(error, id, [&] {
    id = required(stream, "stream")->id;
    if (auto* embedding = std::get_if<cria::EmbeddingStream>(&stream->held))
      return copy_out(json::format(embedding->take(), id));
    return copy_out(json::format(stream->stream().result(), id));
  });
}

void cria_stream_cancel(cria_stream* stream) {
  if (stream != nullptr) stream->stream().cancel();
}

void cria_stream_close(cria_stream* stream) { delete stream; }

cria_wakeup* cria_wakeup_open(char** error) {
  return guarded(error, {}, [] { return new cria_wakeup; });
}

int cria_wakeup_descriptor(const cria_wakeup* wakeup) {
  return wakeup != nullptr ? wakeup->wakeup.descriptor() : -1;
}

cria_stream* cria_wakeup_watch(cria_wakeup* wakeup, cria_stream* stream, uint64_t tag,
                               char** error) {
  return guarded(error, {}, [&] {
    required(wakeup, "wakeup")->wakeup.watch(required(stream, "stream")->stream(), tag);
    return stream;
  });
}

char* cria_wakeup_take(cria_wakeup* wakeup, char** error) {
  return guarded(error, {}, [&] {
    const std::vector<uint64_t> tags = required(wakeup, "wakeup")->wakeup.take();
    return copy_out(fmt::format("[{}]", fmt::join(tags, ",")));
  });
}

void cria_wakeup_close(cria_wakeup* wakeup) { delete wakeup; }
