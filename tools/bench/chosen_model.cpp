#include "tools/bench/chosen_model.h"

#include "engine/checkpoint/quantise/quantise_model.h"
#include "engine/checkpoint/source.h"
#include "tools/bench/random_model.h"
#include "tools/console/fetch.h"

namespace cria::bench {

ChosenModel open_model(const Settings& settings) {
  if (settings.shape.empty()) {
    const std::unique_ptr<Source> source = open_source(console::fetch_model(settings.model));
    Checkpoint checkpoint = with_logits(
        read_checkpoint(*source, settings.engine.quantize, settings.engine.max_context));
    const TextModel text = source->text_model({});
    return {std::move(checkpoint), text.tokenizer, text.chat_template};
  }
  ModelShape shape = named_shape(settings.shape);
  shape.vocab_size = settings.vocab_size;
  if (settings.layers > 0) shape.layers = settings.layers;
  Checkpoint checkpoint = settings.format.empty() ? random_checkpoint(shape)
                                                  : random_checkpoint(shape, settings.format);
  quantise_model(checkpoint.model, settings.engine.quantize);
  return {checkpoint, placeholder_tokenizer(shape.vocab_size)};
}

StepRig open_step_rig(const Settings& settings, int context) {
  const ChosenModel model = open_model(settings);
  return {model.checkpoint, *model.tokenizer,
          settings.engine,  std::ranges::max(settings.batches),
          context,          settings.shared_tokens};
}

}  // namespace cria::bench
