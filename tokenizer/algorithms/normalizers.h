#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tokenizer/algorithms/marked_text.h"
#include "tokenizer/algorithms/regex.h"

namespace cria::tokenizer {

using Normalizer = std::function<MarkedText(MarkedView)>;

/// Leaves empty text empty.
Normalizer prepend(std::string prefix);

Normalizer replace_all(Regex pattern, std::string replacement);

MarkedText normalize(const std::vector<Normalizer>& steps, MarkedView input);

}  // namespace cria::tokenizer
