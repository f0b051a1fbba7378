#pragma once

// Models by path or by Hub name, with a progress bar while they download.

#include <filesystem>
#include <functional>
#include <string>
#include <vector>

#include "cria/engine.h"
#include "cria/hub.h"
#include "cria/options.h"
#include "tools/console/named_model.h"

namespace cria::console {

using ModelPaths = std::vector<std::filesystem::path>;

/// The checkpoint folder or the GGUF file of each model. Before any weights are downloaded, `judge`
/// is given previews of them all, and may throw.
ModelPaths fetch_models(const std::vector<NamedModel>& models,
                        const std::function<void(const ModelPaths&)>& judge);

/// The same for one, which is refused if cria cannot run it with any amount of memory.
std::filesystem::path fetch_model(const NamedModel& model);

/// Throws if cria cannot run the model with any amount of memory.
void require_supported(const std::filesystem::path& model);

/// Throws what an engine would.
void require_loadable(const std::filesystem::path& model, EngineOptions options);

/// Fetches the model and any draft model, unless the engine would refuse them or `options`. If
/// weights are missing, `also_require` is first given the model's preview.
Engine open_engine(const NamedModel& model, EngineOptions options,
                   const std::function<void(const std::filesystem::path&)>& also_require = {});

/// A model with only the headers of the weights, or without `weights`, only what a tokenizer
/// needs.
hub::Preview preview_model(const NamedModel& model, bool weights = true);

inline bool has_draft_model(const EngineOptions& options) {
  return !options.draft.empty() && options.draft != "lookup";
}

}  // namespace cria::console
