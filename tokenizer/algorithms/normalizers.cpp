#include "tokenizer/algorithms/normalizers.h"

#include <utility>

namespace cria::tokenizer {

Normalizer prepend(std::string prefix) {
  return [prefix = std::move(prefix)](TracedView input) {
    Rewriter rewriter(input);
    if (!input.text.empty()) rewriter.replace({0, 0}, prefix);
    return rewriter.finish();
  };
}

Normalizer replace_all(Regex pattern, std::string replacement) {
  return [pattern = std::move(pattern), replacement = std::move(replacement)](TracedView input) {
    if (input.text.empty()) return TracedText{};
    Rewriter rewriter(input);
    for (const auto [begin, end] : pattern.find_all(input.text)) {
      rewriter.replace({begin, end}, replacement);
    }
    return rewriter.finish();
  };
}

TracedText normalize(const std::vector<Normalizer>& normalizers, TracedView input) {
  TracedText normalized{std::string(input.text), std::string(input.origins)};
  for (const Normalizer& normalizer : normalizers) normalized = normalizer(normalized.view());
  return normalized;
}

}  // namespace cria::tokenizer
