#include "tokenizer/json_tokenizer.h"

#include "tokenizer/unicode.h"

namespace cria::tokenizer {

std::string normalize(const std::vector<Normalizer>& steps, std::string_view text) {
  std::string normalized(text);
  for (const Normalizer& step : steps) normalized = step(normalized);
  return normalized;
}

std::vector<int32_t> JsonTokenizer::encode(std::string_view text, bool add_special_tokens) const {
  require_utf8(text);
  std::vector<int32_t> ids;
  if (add_special_tokens) ids = pipeline_.frame.before;
  for (const auto& raw : pipeline_.raw_tokens.split(text)) {
    const std::string normalized = normalize(pipeline_.normalizers, raw.text);
    for (const auto& segment : pipeline_.normalized_tokens.split(normalized)) {
      pipeline_.model.encode(pre_tokenize(pipeline_.pre_tokenizers, segment.text), ids);
      if (segment.token) ids.push_back(*segment.token);
    }
    if (raw.token) ids.push_back(*raw.token);
  }
  if (add_special_tokens) {
    ids.insert(ids.end(), pipeline_.frame.after.begin(), pipeline_.frame.after.end());
  }
  return ids;
}

int32_t JsonTokenizer::size() const { return static_cast<int32_t>(pipeline_.token_bytes.size()); }

bool JsonTokenizer::contains(int32_t id) const {
  return id >= 0 && id < size() && pipeline_.token_bytes[id].has_value();
}

std::string_view JsonTokenizer::bytes(int32_t id) const {
  return contains(id) ? *pipeline_.token_bytes[id] : std::string_view();
}

}  // namespace cria::tokenizer
