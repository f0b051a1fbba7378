#pragma once

#include <string_view>

#include "tokenizer/algorithms/pipeline.h"
#include "tokenizer/readers/gguf_vocabulary.h"
#include "tokenizer/readers/template_sources.h"

namespace cria::tokenizer {

TemplateSources read_gguf_templates(const GgufFile& file, const GgufVocabulary& vocabulary);

/// `sample_chat` is a short chat as the file's template renders it.
Pipeline read_gguf_pipeline(const GgufFile& file, const GgufVocabulary& vocabulary,
                            std::string_view sample_chat);

}  // namespace cria::tokenizer
