#include "tokenizer/algorithms/normalizers.h"

#include <utility>

namespace cria::tokenizer {

Normalizer prepend(std::string prefix) {
  return [prefix = std::move(prefix)](MarkedView input) {
    Rewriter rewriter(input);
    if (!input.text.empty()) rewriter.replace({0, 0}, prefix);
    return rewriter.finish();
  };
}

Normalizer replace_all(Regex pattern, std::string replacement) {
  return [pattern = std::move(pattern), replacement = std::move(replacement)](MarkedView input) {
    if (input.text.empty()) return MarkedText{};
    Rewriter rewriter(input);
    for (const auto [begin, end] : pattern.find_all(input.text)) {
      rewriter.replace({begin, end}, replacement);
    }
    return rewriter.finish();
  };
}

MarkedText normalize(const std::vector<Normalizer>& steps, MarkedView input) {
  MarkedText normalized{std::string(input.text), std::string(input.marks)};
  for (const Normalizer& step : steps) normalized = step(normalized.view());
  return normalized;
}

}  // namespace cria::tokenizer
