#include <algorithm>
#include <mutex>
#include <optional>

#include "engine/grammar/masks/matcher_state.h"
#include "engine/grammar/masks/xgrammar_internals.h"
#include "engine/grammar/parsed_grammar.h"

namespace cria::grammar {
namespace {

constexpr std::chrono::seconds kLongestCompilation{30 * kSlowdown};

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
    const auto is_a_mark = [](char byte) {
      return byte == kEndMark || byte == kSpecialMark || byte == kAfterReasoning;
    };
    if (std::ranges::none_of(bytes, is_a_mark)) tokens[token] = bytes;
    if (bytes.empty()) tokens[token] = mark_of(tokenizer, token);
  }
  add_separators(tokens);
  // Without a list of stop tokens, XGrammar would guess some.
  return {tokens, xgrammar::VocabType::RAW, std::nullopt, /*stop_token_ids=*/std::vector<Token>{}};
}

/// The limits in `parse` only estimate this work, since it depends on the vocabulary.
Masks compile_within_limits(const Grammar& grammar, const xgrammar::TokenizerInfo& vocabulary,
                            size_t max_bytes, const std::stop_token& stop, Patience patience) {
  const auto start = ThreadClock::now();
  return compile_masks(grammar.automata, vocabulary, [&](size_t bytes) {
    if (stop.stop_requested()) throw Error(ErrorCode::cancelled, "compiling was stopped");
    const auto taken = ThreadClock::now() - start;
    if (taken > patience) throw OutOfTime();
    if (bytes <= max_bytes && taken <= kLongestCompilation) return;
    refuse_key(grammar.key, fmt::format("it is too large for this vocabulary: its masks take over "
                                        "{} MiB or {} seconds",
                                        max_bytes >> 20, kLongestCompilation.count()));
  });
}

}  // namespace

struct Compiler::State {
  const tokenizer::Tokenizer& tokenizer;
  int vocab_size;
  size_t max_bytes;
  std::mutex mutex;  // held while the vocabulary is read
  std::optional<xgrammar::TokenizerInfo> vocabulary;
};

Compiler::Compiler(const tokenizer::Tokenizer& tokenizer, int vocab_size, size_t max_bytes)
    : state_(new State{tokenizer, vocab_size, max_bytes}) {}

Compiler::~Compiler() = default;

Matcher Compiler::compile(const Grammar& grammar, const std::stop_token& stop, Patience patience) {
  State& state = *state_;
  if (const std::scoped_lock lock(state.mutex); !state.vocabulary) {
    state.vocabulary = read_vocabulary(state.tokenizer, state.vocab_size);
  }
  const Masks masks =
      compile_within_limits(grammar, *state.vocabulary, state.max_bytes, stop, patience);
  const int words = xgrammar::GetBitmaskSize(state.vocabulary->GetVocabSize());
  return Matcher(std::make_unique<Matcher::State>(
      Matcher::State{xgrammar::GrammarMatcher(masks.compiled), grammar.key, state.vocab_size,
                     masks.bytes, std::vector<uint32_t>(words)}));
}

}  // namespace cria::grammar
