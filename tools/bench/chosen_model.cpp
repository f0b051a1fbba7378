#include "tools/bench/chosen_model.h"

#include "tokenizer/folder.h"
#include "tools/bench/random_model.h"
#include "tools/console/console.h"

namespace cria::bench {

ChosenModel open_model(const Settings& settings) {
  if (settings.shape.empty()) {
    const std::filesystem::path folder = console::fetch_model(settings.model);
    return {open_checkpoint(folder), read_text_model(folder).tokenizer};
  }
  ModelConfig config = named_shape(settings.shape);
  config.vocab_size = settings.vocab_size;
  if (settings.layers > 0) config.layers = settings.layers;
  return {random_checkpoint(config), placeholder_tokenizer(config.vocab_size)};
}

StepRig open_step_rig(const Settings& settings, int context) {
  const ChosenModel model = open_model(settings);
  return {model.checkpoint, *model.tokenizer, settings.engine, std::ranges::max(settings.batches),
          context};
}

}  // namespace cria::bench
