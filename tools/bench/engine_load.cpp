#include "tools/bench/engine_load.h"

#include <fmt/format.h>

#include <stdexcept>

#include "tools/cli/console.h"

namespace cria::bench {
namespace {

// Prose, so that a real model's logits are as peaked as they are in use.
constexpr std::string_view kPromptText =
    "The ferry left the harbour an hour before dawn, and by the time the sun was up the islands "
    "had "
    "come into view. Most of the passengers slept, but an old woman at the rail was telling anyone "
    "who would listen about the winter when the whole bay froze and people walked to market. ";

/// Sets an unset option to what the run needs.
void require_room(const char* flag, int& option, int64_t needed) {
  if (option == 0) option = static_cast<int>(std::min<int64_t>(needed, INT32_MAX));
  if (option < needed)
    throw std::invalid_argument(fmt::format("this run needs {} {}", flag, needed));
}

}  // namespace

std::unique_ptr<Runtime> open_runtime(const Settings& settings, const ChosenModel& model,
                                      int length) {
  EngineOptions options = settings.engine;
  options.on_log = cli::report;
  options.prefix_cache = false;
  const int batch = std::ranges::max(settings.batches);
  require_room("--max-batch", options.max_batch, batch);
  require_room("--max-context", options.max_context, length);
  require_room("--kv-tokens", options.kv_tokens, int64_t{batch} * round_up(length, kPageTokens));
  return std::make_unique<Runtime>(model.checkpoint, model.tokenizer, options);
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
