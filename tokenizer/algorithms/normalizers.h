#pragma once

#include <functional>
#include <string>
#include <vector>

#include "tokenizer/algorithms/regex.h"
#include "tokenizer/algorithms/traced_text.h"

namespace cria::tokenizer {

using Normalizer = std::function<TracedText(TracedView)>;

/// Leaves empty text empty.
Normalizer prepend(std::string prefix);

Normalizer replace_all(Regex pattern, std::string replacement);

TracedText normalize(const std::vector<Normalizer>& normalizers, TracedView input);

}  // namespace cria::tokenizer
