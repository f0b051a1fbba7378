#pragma once

#include <memory>
#include <string_view>

#include "tokenizer/tokenizer.h"

namespace cria::tokenizer {

/// Which special tokens go around a prompt, if the model has them.
struct PromptMarkers {
  bool bos = true;
  bool eos = false;
};

/// `model` is the contents of a tokenizer.model. Throws LoadError.
std::unique_ptr<Tokenizer> load_sentencepiece(std::string_view model, PromptMarkers markers);

}  // namespace cria::tokenizer
