#pragma once

#include <memory>
#include <string>

#include "engine/checkpoint/checkpoint.h"
#include "tokenizer/text_model.h"
#include "tools/bench/settings.h"
#include "tools/bench/step_rig.h"

namespace cria::bench {

struct ChosenModel {
  Checkpoint checkpoint;
  std::shared_ptr<const tokenizer::Tokenizer> tokenizer;
  std::shared_ptr<const chat::ChatTemplate> chat_template;  ///< May be null.
};

/// The checkpoint of --model, or random weights of --shape.
ChosenModel open_model(const Settings& settings);

/// That model, for the largest batch with `context` tokens each.
StepRig open_step_rig(const Settings& settings, int context);

inline std::string model_name(const Settings& settings) {
  if (settings.shape.empty()) return settings.model.name;
  return settings.format.empty() ? settings.shape : settings.shape + ":" + settings.format;
}

}  // namespace cria::bench
