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

Request request_for(const TextOrTokens& prompt, int tokens, double temperature, double top_p) {
  return {.prompt = prompt,
          .max_tokens = tokens,
          .ignore_eos = true,
          .sampling = {.temperature = temperature,
                       .top_k = 0,
                       .top_p = top_p,
                       .min_p = 0,
                       .repetition_penalty = 1}};
}

Job make_job(const Runtime& runtime, int index, Lengths lengths, double temperature, double top_p) {
  const std::vector<Token> text = runtime.tokenizer().tokenize(kPromptText, false);
  std::vector<Token> prompt(lengths.prompt);
  for (size_t i = 0; i < prompt.size(); ++i) prompt[i] = text[(index + i) % text.size()];
  Request request = request_for(prompt, lengths.output, temperature, top_p);
  request.sampling.seed = index;
  return runtime.prepare(request);
}

}  // namespace cria::bench
