#include <boost/json/parse.hpp>
#include <boost/json/value.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include "cria/estimate.h"
#include "cria/json.h"
#include "engine/base/json_writer.h"
#include "engine/base/readable.h"
#include "tools/cli/commands.h"
#include "tools/console/console.h"
#include "tools/console/fetch.h"

namespace cria::cli {
namespace {

void print_estimate(const Estimate& estimate, uint64_t download_bytes, bool has_draft) {
  const ModelInfo& info = estimate.info;
  const auto line = [](std::string_view name, const std::string& text) {
    console::print(fmt::format("{:<14}{}\n", name, text));
  };
  const auto millions = static_cast<double>(info.parameters) / 1e6;
  line("architecture", fmt::format("{}, {} layers, a context of {} tokens", info.architecture,
                                   info.layers, estimate.model_context));
  line("parameters", millions < 1000 ? fmt::format("{:.1f} million", millions)
                                     : fmt::format("{:.2f} billion", millions / 1000));
  if (info.embedding) {
    line("embeddings", fmt::format("{} dimensions, {} pooling", info.embedding->dimensions,
                                   info.embedding->pooling));
  }
  if (download_bytes > 0) line("download", readable_bytes(download_bytes));
  const char* with_draft = has_draft && estimate.fits ? ", with the draft model's" : "";
  line("weights", fmt::format("{} ({}){}", readable_bytes(info.weight_bytes),
                              fmt::join(info.weight_formats, ", "), with_draft));
  if (info.offloaded_bytes > 0) {
    line("offloaded", fmt::format("{} more in host memory; the bus allows {}",
                                  readable_bytes(info.offloaded_bytes),
                                  readable_speed_limit(info.bus_tokens_per_second)));
  }
  std::string cache = readable_bytes(info.cache_bytes_per_token) + " a token";
  if (info.kv_dtype != "auto") cache += " (" + info.kv_dtype + ")";
  if (!estimate.fits) {
    line("cache", cache);
    return line("fits", "no: " + estimate.problem);
  }
  const std::string held =
      info.max_context > info.kv_tokens
          ? fmt::format("a context of {} with sliding windows", info.max_context)
          : fmt::format("{} tokens", info.kv_tokens);
  line("cache", fmt::format("{}, up to {} for {}{}", cache, readable_bytes(info.cache_bytes), held,
                            with_draft));
  line("working space", readable_bytes(info.working_bytes));
  if (info.device.find(',') != std::string::npos) line("each GPU", "holds up to the sizes above");
  line("fits", fmt::format("yes, on {} ({}), with a context of {} tokens", info.device,
                           info.device_name, info.max_context));
}

}  // namespace

int run_info(const Arguments& arguments) {
  EngineOptions options = arguments.engine;
  const hub::Preview model = console::preview_model(arguments.model);
  hub::Preview draft;
  if (console::has_draft_model(options)) {
    draft = console::preview_model({options.draft});
    options.draft = draft.path;
  }
  const Estimate found = estimate(model.path, options);
  const uint64_t download_bytes = model.download_bytes + draft.download_bytes;
  for (const std::string& notice : found.notices) console::report(notice);
  if (arguments.json) {
    boost::json::value object = boost::json::parse(json::format(found));
    object.as_object()["download_bytes"] = download_bytes;
    console::print(write_json(object) + "\n");
  } else {
    print_estimate(found, download_bytes, console::has_draft_model(options));
  }
  return 0;
}

}  // namespace cria::cli
