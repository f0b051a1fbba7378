#include "cria/c_api.h"

#include <boost/json/value.hpp>

#include "cria/hub.h"
#include "engine/base/c_calls.h"
#include "engine/base/json.h"
#include "engine/base/json_writer.h"
#include "engine/base/quote.h"

// NOLINTNEXTLINE(readability-identifier-naming): the name is C's
struct cria_hub_preview {
  cria::hub::Preview preview;
};

namespace cria::hub {
namespace {

Options parse_hub_options(const char* text, const EventSink& events) {
  const JsonDocument document(text != nullptr ? text : "{}", ErrorCode::invalid_option);
  Options options{.on_log = events};
  for (const auto& [key, value] : document.root().members()) {
    if (value.is(JsonView::Kind::null)) continue;
    if (key == "revision") {
      options.revision = value.as<std::string>();
    } else if (key == "weights") {
      options.weights = value.as<bool>();
    } else if (key == "retries") {
      options.retries = value.as<int>();
    } else {
      throw Error(ErrorCode::invalid_option, "unknown key " + quote(key), key);
    }
  }
  options.on_progress = [events](const Progress& progress) {
    events.tell({{"file", progress.file},
                 {"received_bytes", progress.received_bytes},
                 {"total_bytes", progress.total_bytes}});
  };
  return options;
}

}  // namespace
}  // namespace cria::hub

char* cria_hub_resolve(const char* model, const char* options, cria_event_callback on_event,
                       void* user_data, char** error) {
  return cria::guarded(error, {}, [&] {
    return cria::copy_out(
        cria::hub::resolve(cria::required(model, "model"),
                           cria::hub::parse_hub_options(options, {on_event, user_data})));
  });
}

cria_hub_preview* cria_hub_preview_open(const char* model, const char* options,
                                        cria_event_callback on_event, void* user_data,
                                        char** error) {
  return cria::guarded(error, {}, [&] {
    return new cria_hub_preview{
        cria::hub::preview(cria::required(model, "model"),
                           cria::hub::parse_hub_options(options, {on_event, user_data}))};
  });
}

const char* cria_hub_preview_path(const cria_hub_preview* preview) {
  return preview != nullptr ? preview->preview.path.c_str() : nullptr;
}

uint64_t cria_hub_preview_download_bytes(const cria_hub_preview* preview) {
  return preview != nullptr ? preview->preview.download_bytes : 0;
}

void cria_hub_preview_close(cria_hub_preview* preview) { delete preview; }

char* cria_hub_cached_models(char** error) {
  return cria::guarded(error, {}, [] {
    boost::json::array all;
    for (const cria::hub::CachedModel& model : cria::hub::cached_models()) {
      all.push_back({{"name", model.name},
                     {"revision", model.revision},
                     {"path", model.path.string()},
                     {"bytes", model.bytes}});
    }
    return cria::copy_out(cria::write_json(all));
  });
}
