#include "tools/bench/engine_load.h"

#include "tools/bench/prose.h"
#include "tools/console/console.h"

namespace cria::bench {

std::unique_ptr<Runtime> open_runtime(const Settings& settings, const ChosenModel& model,
                                      int length) {
  EngineOptions options = with_room(settings.engine, std::ranges::max(settings.batches), length);
  options.on_log = console::report;
  options.prefix_cache = false;
  return std::make_unique<Runtime>(model.checkpoint, model.tokenizer, options, model.chat_template);
}

Job make_job(const Runtime& runtime, int index, Lengths lengths, double temperature, double top_p) {
  const std::vector<Token> text = runtime.tokenizer().tokenize(kPromptText, false);
  std::vector<Token> prompt(lengths.prompt);
  for (size_t i = 0; i < prompt.size(); ++i) prompt[i] = text[(index + i) % text.size()];
  return runtime.prepare({.prompt = prompt,
                          .max_tokens = lengths.output,
                          .ignore_eos = true,
                          .sampling = {.temperature = temperature,
                                       .top_k = 0,
                                       .top_p = top_p,
                                       .min_p = 0,
                                       .repetition_penalty = 1,
                                       .seed = index}});
}

}  // namespace cria::bench
