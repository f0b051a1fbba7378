#include "tools/console/fetch.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>

#include "cria/error.h"
#include "cria/estimate.h"
#include "cria/tokenizer.h"
#include "engine/base/readable.h"
#include "tools/console/console.h"

namespace cria::console {
namespace {

/// Redraws one line on a terminal. In a log it writes a line every quarter of the way.
class ProgressBar {
 public:
  ProgressBar() = default;
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar() { end_line(); }

  void end_line() {
    if (terminal_ && shown_ != kNothing) show("\n");
    shown_ = kNothing;
  }

  void update(const hub::Progress& progress) {
    constexpr int kWidth = 25;
    const bool done = progress.received_bytes == progress.total_bytes;
    const auto received = static_cast<double>(progress.received_bytes);
    const auto total = static_cast<double>(progress.total_bytes);
    const int percent = done ? 100 : total > 0 ? static_cast<int>(100 * received / total) : 0;
    const int step = terminal_ ? percent : percent / 25;
    if (!done && (step == shown_ || (!terminal_ && step == 0))) return;
    shown_ = done ? kNothing : step;
    // The end of a name has its type and its part.
    const std::string_view file = progress.file;
    const std::string_view name = file.substr(file.size() - std::min<size_t>(file.size(), 28));
    show(fmt::format("{}{:<28} [{:<{}}] {:3}% of {}{}", terminal_ ? "\r" : "", name,
                     std::string(std::min(percent, 100) * kWidth / 100, '#'), kWidth, percent,
                     readable_bytes(progress.total_bytes), done || !terminal_ ? "\n" : ""));
  }

 private:
  static constexpr int kNothing = -1;
  bool terminal_ = isatty(STDERR_FILENO) != 0;
  int shown_ = kNothing;
};

hub::Options hub_options(const NamedModel& model, bool weights, ProgressBar& bar) {
  hub::Options options;
  if (model.revision) options.revision = *model.revision;
  options.weights = weights;
  options.on_progress = [&bar](const hub::Progress& progress) { bar.update(progress); };
  options.on_log = [&bar](std::string_view notice) {
    bar.end_line();
    report(notice);
  };
  return options;
}

std::filesystem::path download(const NamedModel& model, bool weights = true) {
  ProgressBar bar;
  return hub::resolve(model.name, hub_options(model, weights, bar));
}

/// Where there can be no preview, as without a temporary folder, this downloads the model, having
/// judged what it can without the weights.
hub::Preview preview_or_download(const NamedModel& model) {
  try {
    return preview_model(model);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::invalid_option) throw;
  }
  const std::filesystem::path without_weights = download(model, /*weights=*/false);
  try {
    require_supported(without_weights);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::not_found) throw;
    const Tokenizer readable(without_weights);
  }
  return {.path = download(model)};
}

}  // namespace

ModelPaths fetch_models(const std::vector<NamedModel>& models,
                        const std::function<void(const ModelPaths&)>& judge) {
  ModelPaths paths;
  std::vector<size_t> incomplete;
  {
    // The previews go before the downloads start, so that Ctrl-C leaves no temporary folder.
    std::vector<hub::Preview> previews;
    for (const NamedModel& model : models) {
      const hub::Preview& preview = previews.emplace_back(preview_or_download(model));
      if (preview.download_bytes > 0) incomplete.push_back(paths.size());
      paths.push_back(preview.path);
    }
    try {
      if (!incomplete.empty()) judge(paths);
    } catch (const Error& error) {
      // The user knows the models by their names, and the previews are about to go.
      std::string message = error.what();
      for (const size_t index : incomplete) {
        const std::string& place = paths[index].native();
        if (const size_t at = message.find(place); at != message.npos) {
          message.replace(at, place.size(), models[index].name);
        }
      }
      throw Error(error.code(), message, error.parameter());
    }
  }
  for (const size_t index : incomplete) paths[index] = download(models[index]);
  return paths;
}

std::filesystem::path fetch_model(const NamedModel& model) {
  return fetch_models({model}, [](const ModelPaths& paths) { require_supported(paths[0]); })[0];
}

void require_supported(const std::filesystem::path& model) { estimate(model, {.device = "cpu"}); }

void require_loadable(const std::filesystem::path& model, EngineOptions options) {
  const Estimate found = estimate(model, options);
  if (found.fits) return;
  // An engine loads even where a stated context has to shrink.
  options.max_context = 0;
  if (!estimate(model, options).fits) throw Error(ErrorCode::out_of_memory, found.problem);
}

Engine open_engine(const NamedModel& model, EngineOptions options,
                   const std::function<void(const std::filesystem::path&)>& also_require) {
  std::vector<NamedModel> models = {model};
  if (has_draft_model(options)) models.push_back({options.draft});
  const auto options_for = [&](const ModelPaths& paths) {
    if (paths.size() > 1) options.draft = paths[1];
    return options;
  };
  const ModelPaths paths = fetch_models(models, [&](const ModelPaths& previews) {
    require_loadable(previews[0], options_for(previews));
    if (also_require) also_require(previews[0]);
  });
  return Engine(paths[0], options_for(paths));
}

hub::Preview preview_model(const NamedModel& model, bool weights) {
  ProgressBar bar;
  return hub::preview(model.name, hub_options(model, weights, bar));
}

}  // namespace cria::console
