#include "tokenizer/folder.h"

#include <utility>

#include "tokenizer/chat/chat_template.h"
#include "tokenizer/readers/read_tokenizer.h"
#include "tokenizer/readers/template_sources.h"

namespace cria {

TextModel read_text_model(const std::filesystem::path& folder, std::string_view replacement) {
  tokenizer::TokenizerConfig config = tokenizer::read_tokenizer_config(folder);
  tokenizer::TemplateSources sources = tokenizer::read_template_sources(folder, config);
  sources.replace_with(replacement);
  auto chat_template = std::make_shared<const chat::ChatTemplate>(sources);
  // The tokenizer keeps messages from spelling the tokens with which the template marks turns.
  config.sample_chat = chat_template->sample();
  return {tokenizer::read_tokenizer(folder, config), std::move(chat_template)};
}

}  // namespace cria
