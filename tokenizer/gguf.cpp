#include "tokenizer/gguf.h"

#include <utility>

#include "tokenizer/chat/chat_template.h"
#include "tokenizer/readers/gguf_vocabulary.h"
#include "tokenizer/readers/read_gguf.h"

namespace cria {

TextModel read_text_model(const GgufFile& file, std::string_view replacement) {
  const tokenizer::GgufVocabulary vocabulary = tokenizer::read_gguf_vocabulary(file);
  tokenizer::TemplateSources sources = tokenizer::read_gguf_templates(file, vocabulary);
  sources.replace_with(replacement);
  auto chat_template = std::make_shared<const chat::ChatTemplate>(sources);
  tokenizer::Pipeline pipeline =
      tokenizer::read_gguf_pipeline(file, vocabulary, chat_template->sample());
  return {std::make_shared<const tokenizer::PipelineTokenizer>(std::move(pipeline)),
          std::move(chat_template)};
}

std::vector<int32_t> read_stop_tokens(const GgufFile& file) {
  if (!file.has(tokenizer::kGgufTokens)) return {};
  return tokenizer::read_gguf_vocabulary(file).stops;
}

}  // namespace cria
