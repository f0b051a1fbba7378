#include <algorithm>
#include <list>
#include <mutex>
#include <unordered_map>

#include "engine/grammar/masks/matcher_state.h"
#include "engine/grammar/masks/xgrammar_internals.h"
#include "engine/grammar/parsed_grammar.h"

namespace cria::grammar {
namespace {

constexpr size_t kCacheBytes = size_t{128} << 20;
constexpr std::chrono::seconds kLongestCompilation{30};

/// XGrammar sorts the tokens, and takes each to extend those before it that it contains anywhere.
/// So it would reject "luluk" whenever it rejects "luk". An extra token between the two, "lul",
/// keeps them apart. These separators get ids after the model's, which no caller sees.
void add_separators(std::vector<std::string>& tokens) {
  std::vector<std::string_view> sorted(tokens.begin(), tokens.end());
  std::ranges::sort(sorted);
  std::vector<std::string> separators;
  for (size_t i = 1; i < sorted.size(); ++i) {
    const std::string_view before = sorted[i - 1];
    const std::string_view token = sorted[i];
    if (token.starts_with(before)) continue;
    // Up to and including the first byte that differs. Any token that XGrammar could mistake for a
    // prefix of this one starts with that much of `before`.
    const size_t size = std::ranges::mismatch(before, token).in1 - before.begin() + 1;
    if (token.find(before.substr(0, size)) != std::string_view::npos) {
      separators.emplace_back(token.substr(0, size));
    }
  }
  tokens.insert(tokens.end(), separators.begin(), separators.end());
}

xgrammar::TokenizerInfo read_vocabulary(const tokenizer::Tokenizer& tokenizer, int vocab_size) {
  std::vector<std::string> tokens(vocab_size);  // XGrammar never allows those that stay empty
  for (Token token = 0; token < vocab_size; ++token) {
    const std::string_view bytes = tokenizer.bytes(token);
    if (bytes.find(kEndMark) == std::string_view::npos) tokens[token] = bytes;
  }
  add_separators(tokens);
  // Without a list of stop tokens, XGrammar would guess some.
  return {tokens, xgrammar::VocabType::RAW, std::nullopt, /*stop_token_ids=*/std::vector<Token>{}};
}

/// The limits in `parse` only estimate this work, since it depends on the vocabulary.
Masks compile_within_limits(const Grammar& grammar, const xgrammar::TokenizerInfo& vocabulary) {
  const auto deadline = thread_time() + kLongestCompilation;
  return compile_masks(grammar.automata, vocabulary, [&](size_t bytes) {
    if (bytes <= kCacheBytes && thread_time() <= deadline) return;
    refuse_key(grammar.key, fmt::format("it is too large for this vocabulary: its masks take over "
                                        "{} MiB or {} seconds",
                                        kCacheBytes >> 20, kLongestCompilation.count()));
  });
}

/// With the salt, so that timing does not tell one caller which grammars another has sent.
std::string cache_key(const Grammar& grammar, std::string_view salt) {
  return fmt::format("{}:{}{}", salt.size(), salt, grammar.source);
}

}  // namespace

struct CacheEntry {
  std::string key;
  Masks masks;

  [[nodiscard]] size_t bytes() const { return key.size() + masks.bytes; }
};

struct Compiler::State {
  const tokenizer::Tokenizer& tokenizer;
  int vocab_size;
  std::optional<xgrammar::TokenizerInfo> vocabulary;  // only `compile` uses it

  std::mutex mutex;              // guards the rest
  std::list<CacheEntry> recent;  // the most recently used first
  std::unordered_map<std::string_view, std::list<CacheEntry>::iterator> by_key;
  size_t bytes = 0;

  [[nodiscard]] Matcher start(const Grammar& grammar, const Masks& masks) const {
    const int words = xgrammar::GetBitmaskSize(masks.compiled.GetTokenizerInfo().GetVocabSize());
    return Matcher(std::make_unique<Matcher::State>(
        Matcher::State{xgrammar::GrammarMatcher(masks.compiled), grammar.key, vocab_size,
                       std::vector<uint32_t>(words)}));
  }
};

Compiler::Compiler(const tokenizer::Tokenizer& tokenizer, int vocab_size)
    : state_(new State{tokenizer, vocab_size}) {}

Compiler::~Compiler() = default;

std::optional<Matcher> Compiler::find(const Grammar& grammar, std::string_view salt) {
  const std::string key = cache_key(grammar, salt);
  const std::scoped_lock lock(state_->mutex);
  const auto found = state_->by_key.find(key);
  if (found == state_->by_key.end()) return std::nullopt;
  state_->recent.splice(state_->recent.begin(), state_->recent, found->second);
  return state_->start(grammar, found->second->masks);
}

Matcher Compiler::compile(const Grammar& grammar, std::string_view salt) {
  if (std::optional<Matcher> cached = find(grammar, salt)) return *std::move(cached);
  State& state = *state_;
  if (!state.vocabulary) state.vocabulary = read_vocabulary(state.tokenizer, state.vocab_size);
  CacheEntry entry{cache_key(grammar, salt), compile_within_limits(grammar, *state.vocabulary)};
  Matcher matcher = state.start(grammar, entry.masks);

  std::list<CacheEntry> evicted;  // freed after the lock, so that `find` stays quick
  const std::scoped_lock lock(state.mutex);
  state.bytes += entry.bytes();
  state.recent.push_front(std::move(entry));
  state.by_key[state.recent.front().key] = state.recent.begin();
  while (state.bytes > kCacheBytes) {
    state.bytes -= state.recent.back().bytes();
    state.by_key.erase(state.recent.back().key);
    evicted.splice(evicted.end(), state.recent, std::prev(state.recent.end()));
  }
  return matcher;
}

}  // namespace cria::grammar
