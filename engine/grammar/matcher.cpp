// The one file that sees XGrammar. It hands our automata straight to XGrammar's mask compiler and
// Earley matcher. XGrammar's readers and optimiser are bypassed: they drop constraints silently,
// and no limit on their input bounds their time.

#include <chrono>
#include <ctime>
#include <list>
#include <map>
#include <mutex>
#include <tuple>
#include <unordered_map>

#include "engine/grammar/grammar_contents.h"
#include "engine/grammar/xgrammar_sources.h"

namespace xgrammar {

// NOLINTBEGIN(readability-identifier-naming): XGrammar calls these instead of printing.
void LogFatalImpl(const std::string&, int, const std::string& message) {
  throw cria::Error(cria::ErrorCode::internal,
                    "XGrammar: " + message.substr(0, message.find('\n')));
}

void LogMessageImpl(const std::string&, int, int, const std::string&) {}
// NOLINTEND(readability-identifier-naming)

}  // namespace xgrammar

namespace cria::grammar {
namespace {

constexpr size_t kCacheBytes = size_t{128} << 20;
constexpr std::chrono::seconds kLongestCompilation{30};
// Ambiguity cannot be decided beforehand. Its cost grows with the output, and the batch waits.
constexpr std::chrono::milliseconds kTimePerMask{50};
constexpr std::chrono::milliseconds kMaxOvertime{250};

/// Unlike a wall clock, this leaves out the time that a busy machine gives to others.
std::chrono::nanoseconds thread_time() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

xgrammar::TokenizerInfo read_vocabulary(const tokenizer::Tokenizer& tokenizer, int vocab_size) {
  // XGrammar never allows an empty token, and guesses at stop tokens unless it is given a list.
  std::vector<std::string> tokens(vocab_size);
  for (Token token = 0; token < vocab_size; ++token) {
    const std::string_view bytes = tokenizer.bytes(token);
    if (bytes.find(kEndMark) == std::string_view::npos) tokens[token] = bytes;
  }
  xgrammar::TokenizerInfo info(tokens, xgrammar::VocabType::RAW, vocab_size, std::vector<Token>{});

  // XGrammar takes "luluk" for an extension of "luk", and would mask the one with the other.
  const auto& sorted = info.GetSortedDecodedVocab();
  auto& extensions_end = const_cast<std::vector<int32_t>&>(info.GetTrieSubtreeNodesRange());
  for (auto i = static_cast<int32_t>(sorted.size()) - 1; i >= 0; --i) {
    int32_t end = i + 1;
    while (end < std::ssize(sorted) && sorted[end].second.starts_with(sorted[i].second)) {
      end = extensions_end[end];
    }
    extensions_end[i] = end;
  }
  return info;
}

/// The bounds of counted edges, which XGrammar keeps in one table and copies into each automaton.
struct Counts {
  xgrammar::FSM table{1};
  std::map<std::tuple<int, int, int>, size_t> known;

  const xgrammar::FSMEdge& entry_for(const Edge& edge) {
    const auto [found, is_new] =
        known.try_emplace({edge.callee, edge.low, edge.high}, known.size());
    if (is_new) table.AddRepeatEdge(0, 0, edge.callee, edge.low, edge.high);
    return table.GetEdges(0)[found->second];
  }
};

xgrammar::CompactFSMWithStartEndWithSize translate(const Automaton& automaton, Counts& counts) {
  const auto size = static_cast<int>(automaton.size());
  xgrammar::FSM fsm(size);
  std::vector<int32_t> finals;
  bool has_counts = false;
  for (int from = 0; from < size; ++from) {
    if (automaton[from].is_final) finals.push_back(from);
    for (const Edge& edge : automaton[from].edges) {
      if (edge.kind == Edge::Kind::bytes) {
        fsm.AddEdge(from, edge.target, edge.low, edge.high);
      } else if (edge.kind == Edge::Kind::call) {
        fsm.AddRuleEdge(from, edge.target, edge.callee);
      } else {
        // The matcher comes back here after each character, so no other edge may leave it.
        const int counter = fsm.AddState();
        fsm.AddEpsilonEdge(from, counter);
        const xgrammar::FSMEdge& entry = counts.entry_for(edge);
        fsm.AddEdge(counter, edge.target, entry.min, entry.max);
        has_counts = true;
      }
    }
  }
  if (has_counts) fsm.SetEdgeAuxData(counts.table.GetEdgeAuxData());
  const xgrammar::CompactFSMWithStartEnd compact(fsm.ToCompact(), 0, std::move(finals));
  return xgrammar::CompactFSMWithStartEndWithSize(compact, 0, size);
}

xgrammar::Grammar translate(const Automata& automata) {
  // The automata do the matching. A rule's body only has to be a class, or it is not counted fast.
  xgrammar::GrammarBuilder builder;
  const int32_t body = builder.AddCharacterClass({});
  for (size_t i = 0; i < automata.automata.size(); ++i) builder.AddRule(std::to_string(i), body);
  xgrammar::Grammar grammar = builder.Get(0);
  Counts counts;
  for (const Automaton& automaton : automata.automata) {
    grammar->per_rule_fsms.emplace_back(translate(automaton, counts));
  }
  grammar->complete_fsm = counts.table.ToCompact();
  grammar->allow_empty_rule_ids = automata.matching_empty;
  grammar->optimized = true;
  return grammar;
}

struct Compiled {
  std::string source;
  const char* key;
  xgrammar::CompiledGrammar masks;
  size_t bytes;
};

/// Finds the tokens that each position allows. The limits of `parse` only estimate this work.
Compiled compile_masks(const Grammar& grammar, const xgrammar::TokenizerInfo& vocabulary) {
  auto compiled = std::make_shared<xgrammar::CompiledGrammar::Impl>();
  compiled->grammar = translate(grammar.automata);
  compiled->tokenizer_info = vocabulary;
  auto& masks = compiled->adaptive_token_mask_cache;
  const std::unordered_map<int32_t, xgrammar::DynamicBitset> no_tags;
  std::optional<xgrammar::RuleLevelCache> no_cache;
  size_t bytes = 0;
  const auto deadline = thread_time() + kLongestCompilation;
  for (int rule = 0; rule < compiled->grammar->NumRules(); ++rule) {
    const auto& fsm = compiled->grammar->per_rule_fsms[rule]->GetFsm();
    for (int position = 0; position < fsm.NumStates(); ++position) {
      if (!fsm.IsScanableState(position)) continue;
      const xgrammar::ParserState state(rule, compiled->grammar->GetRule(rule).body_expr_id,
                                        position, xgrammar::ParserState::kNoPrevInputPos);
      xgrammar::GrammarMatcherForTokenMaskCache finder(compiled->grammar, state, no_tags,
                                                       vocabulary, no_cache);
      bytes += MemorySize(masks[state] = finder.GetAdaptiveTokenMask(/*is_root_rule=*/rule == 0));
      if (bytes > kCacheBytes || thread_time() > deadline) {
        refuse_key(
            grammar.key,
            fmt::format(
                "it is too large for this vocabulary: its masks take over {} MiB or {} seconds",
                kCacheBytes >> 20, kLongestCompilation.count()));
      }
    }
  }
  xgrammar::PopulateRepeatInteriorBitsets(compiled->grammar, vocabulary, &masks);
  bytes = grammar.source.size() + xgrammar::MemorySize(masks) +
          xgrammar::MemorySize(compiled->grammar->per_rule_fsms);
  return {.key = grammar.key, .masks = xgrammar::CompiledGrammar(compiled), .bytes = bytes};
}

/// With the salt, so that timing does not tell one caller which grammars another has sent.
std::string cache_key(const Grammar& grammar, std::string_view salt) {
  return fmt::format("{}:{}{}", salt.size(), salt, grammar.source);
}

}  // namespace

struct Matcher::State {
  xgrammar::GrammarMatcher matcher;
  const char* key;
  int vocab_size;
  std::chrono::nanoseconds overtime{};

  /// Charges the time that `work` takes, and cuts it short once the allowance is used up.
  template <class Work>
  void timed(const Work& work) {
    const auto start = thread_time();
    const auto check = [&] {
      if (overtime + (thread_time() - start) <= kTimePerMask + kMaxOvertime) return;
      refuse_key(key, fmt::format("it is too ambiguous: matching takes over {} ms a token",
                                  kTimePerMask.count()));
    };
    matcher.ImplPtr()->watch = check;  // only `work` can call it
    work();
    check();
    overtime += thread_time() - start;
  }
};

Matcher::Matcher(std::unique_ptr<State> state) : state_(std::move(state)) {}
Matcher::Matcher(const Matcher& other) : state_(std::make_unique<State>(*other.state_)) {
  state_->matcher = state_->matcher.Fork();
}
Matcher::Matcher(Matcher&& other) noexcept = default;
Matcher::~Matcher() = default;

Matcher& Matcher::operator=(Matcher other) noexcept {
  state_ = std::move(other.state_);
  return *this;
}

bool Matcher::accept(Token token) {
  bool is_accepted = false;
  state_->timed([&] { is_accepted = state_->matcher.AcceptToken(token); });
  return is_accepted;
}

void Matcher::rollback(int tokens) { state_->matcher.Rollback(tokens); }

bool Matcher::is_complete(std::string_view more) {
  bool ends = false;
  state_->timed([&] { ends = state_->matcher.AcceptString(std::string(more) + kEndMark); });
  if (ends) state_->matcher.Rollback(1);
  return ends;
}

void Matcher::fill_mask(std::span<uint32_t> mask) {
  auto words = static_cast<int64_t>(mask.size());
  DLTensor tensor{.data = mask.data(),
                  .device = {kDLCPU, 0},
                  .ndim = 1,
                  .dtype = xgrammar::GetBitmaskDLType(),
                  .shape = &words};
  state_->timed([&] { state_->matcher.FillNextTokenBitmask(&tensor); });
  if (const int used = state_->vocab_size % 32; used != 0) mask.back() &= (1U << used) - 1;

  state_->overtime = std::max(state_->overtime - kTimePerMask, {});
}

bool Matcher::is_slow() const { return state_->overtime > kTimePerMask; }

struct Compiler::State {
  const tokenizer::Tokenizer& tokenizer;
  int vocab_size;
  std::optional<xgrammar::TokenizerInfo> vocabulary;  // only `compile` uses it

  std::mutex mutex;            // guards the rest
  std::list<Compiled> recent;  // the latest first
  std::unordered_map<std::string_view, std::list<Compiled>::iterator> by_source;
  size_t bytes = 0;

  [[nodiscard]] Matcher start(const Compiled& compiled) const {
    return Matcher(std::make_unique<Matcher::State>(
        Matcher::State{xgrammar::GrammarMatcher(compiled.masks), compiled.key, vocab_size}));
  }
};

Compiler::Compiler(const tokenizer::Tokenizer& tokenizer, int vocab_size)
    : state_(new State{tokenizer, vocab_size}) {}

Compiler::~Compiler() = default;

std::optional<Matcher> Compiler::find(const Grammar& grammar, std::string_view salt) {
  const std::string key = cache_key(grammar, salt);
  const std::scoped_lock lock(state_->mutex);
  const auto found = state_->by_source.find(key);
  if (found == state_->by_source.end()) return std::nullopt;
  state_->recent.splice(state_->recent.begin(), state_->recent, found->second);
  return state_->start(*found->second);
}

Matcher Compiler::compile(const Grammar& grammar, std::string_view salt) {
  if (std::optional<Matcher> cached = find(grammar, salt)) return *std::move(cached);
  State& state = *state_;
  if (!state.vocabulary) state.vocabulary = read_vocabulary(state.tokenizer, state.vocab_size);
  Compiled compiled = compile_masks(grammar, *state.vocabulary);
  compiled.source = cache_key(grammar, salt);
  Matcher matcher = state.start(compiled);

  std::list<Compiled> evicted;  // freed after the lock, so that `find` stays quick
  const std::scoped_lock lock(state.mutex);
  state.bytes += compiled.bytes;
  state.recent.push_front(std::move(compiled));
  state.by_source[state.recent.front().source] = state.recent.begin();
  while (state.bytes > kCacheBytes) {
    state.bytes -= state.recent.back().bytes;
    state.by_source.erase(state.recent.back().source);
    evicted.splice(evicted.end(), state.recent, std::prev(state.recent.end()));
  }
  return matcher;
}

}  // namespace cria::grammar
