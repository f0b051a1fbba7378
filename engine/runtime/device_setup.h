#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cria/info.h"
#include "cria/options.h"
#include "engine/backend/backend.h"
#include "engine/decoding/speculation.h"
#include "tokenizer/tokenizer.h"

namespace cria {

/// What an engine's options come to.
struct DevicePlan {
  ModelInfo info;
  std::vector<std::string> notices;  ///< For `EngineOptions::on_log`.
};

/// A plan, carried out. It belongs to the thread that made it.
struct DeviceSetup {
  DevicePlan plan;
  std::unique_ptr<Backend> backend;
  std::unique_ptr<Speculation> speculation;  ///< Null without a draft.
};

/// Checks the options, then loads the model and its draft model, if it has one.
DeviceSetup set_up_device(const Checkpoint& checkpoint, const tokenizer::Tokenizer& tokenizer,
                          const EngineOptions& options);

/// What `set_up_device` would give or throw, without loading anything. It changes its thread's
/// GPU and mode of capture. `is_suggestion` is as in `BackendOptions`.
DevicePlan plan_setup(const Checkpoint& checkpoint, const tokenizer::Tokenizer& tokenizer,
                      const EngineOptions& options, bool is_suggestion = false);

/// All that follows from the options and the model's shape alone, which leaves out the `dtype`.
BackendOptions backend_options(const EngineOptions& options, const Model& model);

}  // namespace cria
