#include "engine/runtime/opened_model.h"

#include <utility>

#include "engine/request/text.h"
#include "tokenizer/chat/chat_template.h"

namespace cria {

OpenedModel open_model(Source& source, const EngineOptions& options) {
  Checkpoint checkpoint = read_checkpoint(source, options.quantize, options.max_context);
  TextModel text = source.text_model(options.chat_template);
  // A chat model's config often still has its base model's EOS, which ends no turn.
  const std::optional<Token> eos = special_token(
      *text.tokenizer, text.chat_template ? text.chat_template->special_token("eos_token") : "",
      "eos_token");
  if (eos && *eos < checkpoint.model.vocab_size()) checkpoint.generation.add_eos(*eos);
  return {std::move(checkpoint), std::move(text)};
}

}  // namespace cria
