#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tokenizer/marked_text.h"
#include "tokenizer/regex.h"

namespace cria::tokenizer {

using Normalizer = std::function<MarkedText(MarkedView)>;

/// Leaves empty text empty.
Normalizer prepend(std::string prefix);

Normalizer replace_all(Regex pattern, std::string replacement);

MarkedText normalize(const std::vector<Normalizer>& steps, MarkedView input);

}  // namespace cria::tokenizer
