// The one file that depends on XGrammar's internals, and so on its exact version. The public
// interface has no way to limit the work that a request causes. Doing so takes two classes that
// have no header, so their source files are included here.
//
// - `GrammarCompiler` always rewrites a grammar and builds automata of its own, then finds every
//   mask with no limit on time or memory. (It can find masks on demand, but walks the whole grammar
//   for each.) `compile_masks` hands over cria's automata, whose size has been checked, and finds
//   one mask at a time.
// - `GrammarMatcher` cannot be stopped within one mask, however long an ambiguous grammar keeps the
//   batch waiting. It has no virtual function, so it is given a base class that calls back.

#include "engine/grammar/masks/xgrammar_internals.h"

#include <earley_parser.h>
#include <grammar_builder.h>

#include <map>
#include <optional>
#include <tuple>
#include <unordered_map>

namespace xgrammar {

class InterruptibleParser : public EarleyParser {
 public:
  using EarleyParser::EarleyParser;

  // NOLINTNEXTLINE(readability-identifier-naming, bugprone-derived-method-shadowing-base-method)
  bool Advance(uint8_t byte, bool debug_print = false) {
    constexpr size_t kStatesPerCheck = 2048;  // since a check reads a clock, which is slow
    states_ += 1 + scanable_state_history_[scanable_state_history_.size() - 1].size();
    if (states_ >= kStatesPerCheck) {
      states_ = 0;
      (*check_)();
    }
    return EarleyParser::Advance(byte, debug_print);
  }

  void run(const std::function<void()>& work, const std::function<void()>& check) {
    // Matching only adds positions, until it has its answer.
    const int32_t positions = scanable_state_history_.size();
    check_ = &check;
    try {
      work();
    } catch (...) {
      PopLastStates(scanable_state_history_.size() - positions);
      throw;
    }
  }

 private:
  const std::function<void()>* check_ = nullptr;
  size_t states_ = 0;  // since the last check
};

}  // namespace xgrammar

// NOLINTBEGIN(bugprone-suspicious-include)
#include <grammar_compiler.cc>
#define EarleyParser InterruptibleParser
#include <grammar_matcher.cc>
#undef EarleyParser
// NOLINTEND(bugprone-suspicious-include)

namespace cria::grammar {
namespace {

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
  // Matching uses only the automata, but XGrammar counts quickly only rules whose body is a class.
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

}  // namespace

Masks compile_masks(const Automata& automata, const xgrammar::TokenizerInfo& vocabulary,
                    const std::function<void(size_t)>& check) {
  const auto compiled = std::make_shared<xgrammar::CompiledGrammar::Impl>();
  const xgrammar::Grammar& grammar = compiled->grammar = translate(automata);
  compiled->tokenizer_info = vocabulary;
  auto& masks = compiled->adaptive_token_mask_cache;
  const std::unordered_map<int32_t, xgrammar::DynamicBitset> no_tags;
  std::optional<xgrammar::RuleLevelCache> no_cache;
  size_t bytes = 0;
  for (int rule = 0; rule < grammar->NumRules(); ++rule) {
    const auto& fsm = grammar->per_rule_fsms[rule]->GetFsm();
    for (int index = 0; index < fsm.NumStates(); ++index) {
      if (!fsm.IsScanableState(index)) continue;
      const xgrammar::ParserState state(rule, grammar->GetRule(rule).body_expr_id, index,
                                        xgrammar::ParserState::kNoPrevInputPos);
      xgrammar::GrammarMatcherForTokenMaskCache finder(grammar, state, no_tags, vocabulary,
                                                       no_cache);
      bytes += MemorySize(masks[state] = finder.GetAdaptiveTokenMask(/*is_root_rule=*/rule == 0));
      check(bytes);
    }
  }
  xgrammar::PopulateRepeatInteriorBitsets(grammar, vocabulary, &masks);
  return {xgrammar::CompiledGrammar(compiled),
          xgrammar::MemorySize(masks) + xgrammar::MemorySize(grammar->per_rule_fsms)};
}

void run_interruptibly(xgrammar::GrammarMatcher& matcher, const std::function<void()>& work,
                       const std::function<void()>& check) {
  matcher->run(work, check);
}

}  // namespace cria::grammar
