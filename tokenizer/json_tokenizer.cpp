#include "tokenizer/json_tokenizer.h"

#include "tokenizer/unicode.h"

namespace cria::tokenizer {

MarkedText normalize(const std::vector<Normalizer>& steps, MarkedView input) {
  MarkedText normalized{std::string(input.text), std::string(input.marks)};
  for (const Normalizer& step : steps) normalized = step(normalized.view());
  return normalized;
}

std::vector<int32_t> JsonTokenizer::encode(std::string_view text, bool add_special_tokens) const {
  std::vector<int32_t> ids = encode_rendered(text, {});
  if (add_special_tokens) {
    ids.insert(ids.begin(), pipeline_.frame.before.begin(), pipeline_.frame.before.end());
    ids.insert(ids.end(), pipeline_.frame.after.begin(), pipeline_.frame.after.end());
  }
  return ids;
}

std::vector<int32_t> JsonTokenizer::encode_rendered(std::string_view text,
                                                    std::span<const Range> plain) const {
  require_utf8(text);
  const std::string marks = marks_of(plain, text.size());
  std::vector<int32_t> ids;
  for (const auto& raw : pipeline_.raw_tokens.split({text, marks})) {
    const MarkedText normalized = normalize(pipeline_.normalizers, raw.gap);
    for (const auto& [gap, token] : pipeline_.normalized_tokens.split(normalized.view())) {
      pipeline_.model.encode(pre_tokenize(pipeline_.pre_tokenizers, gap.text),
                             gap.has_mark() ? &pipeline_.special : nullptr, ids);
      if (token) ids.push_back(*token);
    }
    if (raw.token) ids.push_back(*raw.token);
  }
  return ids;
}

int32_t JsonTokenizer::size() const { return static_cast<int32_t>(pipeline_.token_bytes.size()); }

bool JsonTokenizer::contains(int32_t id) const {
  return id >= 0 && id < size() && pipeline_.token_bytes[id].has_value();
}

bool JsonTokenizer::is_special(int32_t id) const { return contains(id) && pipeline_.special[id]; }

std::string_view JsonTokenizer::bytes(int32_t id) const {
  return contains(id) ? *pipeline_.token_bytes[id] : std::string_view();
}

}  // namespace cria::tokenizer
