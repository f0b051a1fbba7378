#include "tokenizer/algorithms/pipeline.h"

#include "tokenizer/unicode.h"

namespace cria::tokenizer {

void TokenTable::assign(int32_t id, Entry entry) {
  if (id >= std::ssize(entries)) entries.resize(id + 1);
  entries[id] = std::move(entry);
}

std::vector<bool> Pipeline::banned_ids(Origin origin) const {
  std::vector<bool> banned;
  banned.reserve(tokens.entries.size());
  for (const auto& entry : tokens.entries) banned.push_back(entry && entry->special);
  for (const AddedToken& token : added_tokens) {
    if (token.is_banned_in(origin)) banned.at(token.id) = true;
  }
  return banned;
}

void Pipeline::set_added_tokens(std::vector<AddedToken>& added) {
  find_html_tags(added);
  std::vector<AddedToken> raw;
  std::vector<AddedToken> normalized;
  for (AddedToken& token : added) {
    if (token.normalized) {
      const std::string own =
          std::exchange(token.content, normalize(normalizers, {token.content}).text);
      if (token.content.ends_with(own)) token.prefix_bytes = token.content.size() - own.size();
    }
    if (token.content.empty()) continue;
    (token.normalized ? normalized : raw).push_back(token);
    added_tokens.push_back(token);
  }
  raw_tokens = AddedTokenMatcher(std::move(raw));
  normalized_tokens = AddedTokenMatcher(std::move(normalized));
}

PipelineTokenizer::PipelineTokenizer(Pipeline pipeline)
    : pipeline_(std::move(pipeline)),
      banned_in_trusted_(pipeline_.banned_ids(Origin::trusted)),
      banned_in_plain_(pipeline_.banned_ids(Origin::plain)) {
  for (const AddedToken& token : pipeline_.added_tokens) {
    if (token.special) special_spellings_[token.id] = token.content.substr(token.prefix_bytes);
  }
}

std::vector<int32_t> PipelineTokenizer::encode(std::string_view text,
                                               bool add_special_tokens) const {
  std::vector<int32_t> ids = encode_rendered(text, {}, {});
  if (add_special_tokens) {
    ids.insert(ids.begin(), pipeline_.affixes.before.begin(), pipeline_.affixes.before.end());
    ids.insert(ids.end(), pipeline_.affixes.after.begin(), pipeline_.affixes.after.end());
  }
  return ids;
}

std::vector<int32_t> PipelineTokenizer::encode_rendered(std::string_view text,
                                                        std::span<const Range> plain,
                                                        std::span<const Range> trusted) const {
  require_utf8(text);
  const std::string origins = origins_of(plain, trusted, text.size());
  std::vector<int32_t> ids;
  bool opens_text = true;
  for (const auto& raw : pipeline_.raw_tokens.split({text, origins})) {
    const TracedText normalized = normalize(pipeline_.normalizers, raw.gap);
    for (const auto& [gap, token] : pipeline_.normalized_tokens.split(normalized.view())) {
      if (!gap.text.empty()) {
        pipeline_.model(pre_tokenize(pipeline_.pre_tokenizers, gap.text, opens_text),
                        banned_in(gap.strictest()), ids);
      }
      opens_text = false;
      if (token) ids.push_back(*token);
    }
    if (raw.token) ids.push_back(*raw.token);
  }
  return ids;
}

const std::vector<bool>* PipelineTokenizer::banned_in(Origin origin) const {
  if (origin == Origin::prompt) return nullptr;
  return origin == Origin::plain ? &banned_in_plain_ : &banned_in_trusted_;
}

int32_t PipelineTokenizer::size() const { return static_cast<int32_t>(banned_in_plain_.size()); }

bool PipelineTokenizer::contains(int32_t id) const {
  return id >= 0 && id < size() && pipeline_.tokens.entries[id].has_value();
}

bool PipelineTokenizer::is_special(int32_t id) const {
  return contains(id) && pipeline_.tokens.entries[id]->special;
}

std::string_view PipelineTokenizer::bytes(int32_t id) const {
  return contains(id) ? pipeline_.tokens.entries[id]->bytes : std::string_view();
}

std::string_view PipelineTokenizer::spelling(int32_t id) const {
  const auto special = special_spellings_.find(id);
  return special != special_spellings_.end() ? special->second : bytes(id);
}

std::string_view PipelineTokenizer::opening_bytes(int32_t id) const {
  return contains(id) ? pipeline_.tokens.entries[id]->opening_bytes : std::string_view();
}

}  // namespace cria::tokenizer
