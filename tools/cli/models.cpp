// The commands that keep the download cache.

#include <boost/json/value.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "cria/estimate.h"
#include "engine/base/json_writer.h"
#include "engine/base/readable.h"
#include "tools/cli/commands.h"
#include "tools/console/console.h"
#include "tools/console/fetch.h"

namespace cria::cli {
namespace {

struct RunnableModel {
  hub::CachedModel cached;
  ModelInfo info;
};

/// Other programs share the cache, so much of it may be of other kinds.
std::vector<RunnableModel> runnable_models() {
  std::vector<RunnableModel> models;
  for (const hub::CachedModel& model : hub::cached_models()) {
    try {
      models.push_back({model, estimate(model.path, {.device = "cpu"}).info});
    } catch (const Error&) {
      continue;
    }
  }
  return models;
}

void print_model_table(const std::vector<RunnableModel>& models) {
  std::vector<std::array<std::string, 4>> rows = {{"NAME", "REVISION", "SIZE", "ARCHITECTURE"}};
  for (const auto& [cached, info] : models) {
    rows.push_back({cached.name, cached.revision, readable_bytes(cached.bytes),
                    info.architecture + (info.embedding ? " (embeddings)" : "")});
  }
  const auto width = [&](size_t column) {
    const auto size = [&](const auto& row) { return row[column].size(); };
    return size(std::ranges::max(rows, {}, size));
  };
  for (const auto& [name, revision, size, architecture] : rows) {
    console::print(fmt::format("{:<{}}  {:<{}}  {:>{}}  {}\n", name, width(0), revision, width(1),
                               size, width(2), architecture));
  }
}

}  // namespace

int run_pull(const Arguments& arguments) {
  const std::filesystem::path path = console::fetch_model(arguments.model);
  // One that was cached already has not been judged.
  console::require_supported(path);
  console::print(path.string() + "\n");
  return 0;
}

int run_list(const Arguments& arguments) {
  const std::vector<RunnableModel> models = runnable_models();
  if (arguments.json) {
    for (const auto& [cached, info] : models) {
      const boost::json::object line{{"name", cached.name},
                                     {"revision", cached.revision},
                                     {"path", cached.path.string()},
                                     {"bytes", cached.bytes},
                                     {"architecture", info.architecture},
                                     {"parameters", info.parameters}};
      console::print(write_json(line) + "\n");
    }
  } else if (models.empty()) {
    console::report(fmt::format("no model is downloaded; try: cria pull {}", hub::kDefaultModel));
  } else {
    print_model_table(models);
  }
  return 0;
}

}  // namespace cria::cli
