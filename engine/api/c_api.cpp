#include "cria/c_api.h"

#include <boost/json/value.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <string>
#include <variant>

#include "cria/estimate.h"
#include "cria/json.h"
#include "engine/api/c_handles.h"
#include "engine/base/c_calls.h"

namespace json = cria::json;
using cria::copy_out;
using cria::guarded;
using cria::required;

const char* cria_version() { return CRIA_VERSION; }

void cria_free(char* text) { std::free(text); }

cria_engine* cria_engine_open(const char* model, const char* options, char** error) {
  return cria_engine_open_watched(model, options, nullptr, nullptr, error);
}

cria_engine* cria_engine_open_watched(const char* model, const char* options,
                                      cria_event_callback on_event, void* user_data, char** error) {
  return guarded(error, {}, [&] {
    const cria::EventSink events{on_event, user_data};
    cria::EngineOptions parsed = json::parse_options(options != nullptr ? options : "{}");
    parsed.on_log = events;
    parsed.on_progress = [&](uint64_t loaded, uint64_t total) {
      events.tell({{"loaded_bytes", loaded}, {"total_bytes", total}});
    };
    return new cria_engine{cria::Engine(required(model, "model"), parsed)};
  });
}

char* cria_estimate(const char* model, const char* options, char** error) {
  return guarded(error, {}, [&] {
    return copy_out(json::format(cria::estimate(
        required(model, "model"), json::parse_options(options != nullptr ? options : "{}"))));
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

char* cria_generate_batch(cria_engine* engine, const char* const* requests, size_t count,
                          cria_event_callback on_event, void* user_data, char** error) {
  return guarded(error, {}, [&] {
    std::vector<cria::Request> parsed(count);
    std::vector<std::string> ids(count);
    for (size_t index = 0; index < count; ++index) {
      try {
        const char* text = required(required(requests, "requests")[index], "it");
        parsed[index] = json::parse_request(text, &ids[index]);
      } catch (const cria::Error& fault) {
        throw cria::with_place(fmt::format("request {}", index), fault);
      }
    }
    const auto report = [events = cria::EventSink{on_event, user_data}, count](size_t done) {
      return events.offer({{"done", done}, {"total", count}});
    };
    std::string list = "[";
    for (size_t index = 0;
         const cria::Result& result : required(engine, "engine")->engine.generate(parsed, report)) {
      if (index > 0) list += ',';
      list += json::format(result, ids[index++]);
    }
    return copy_out(list + ']');
  });
}

char* cria_explain(cria_engine* engine, const char* request, int count, char** error) {
  return guarded(error, {}, [&] {
    const cria::Request parsed = json::parse_request(required(request, "request"));
    return copy_out(json::format(required(engine, "engine")->engine.explain(parsed, count)));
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

char* cria_stream_info(cria_stream* stream, char** error) {
  return guarded(error, {}, [&] {
    const cria::Stream& own = required(stream, "stream")->stream();
    return copy_out(fmt::format(R"({{"seed":{},"prompt":[{}],"output_bytes":{}}})", own.seed(),
                                fmt::join(own.prompt(), ","), own.output_bytes()));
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
      return copy_out(json::format(embedding->result(), id));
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
