#pragma once
#pragma GCC system_header

// The sources of XGrammar that we need, for matcher.cpp alone. Many of their functions are never
// called, and refer to sources that we leave out. GCC gives them internal linkage, and so drops
// them unless it is at -O0.

#include <cstddef>
#include <functional>

inline namespace {
namespace xgrammar {}
}  // namespace

#include <compiled_grammar.cc>
#include <earley_parser.cc>
#include <fsm.cc>
#include <grammar_builder.cc>
#include <grammar_compiler.cc>
#include <grammar_functor.cc>
#include <testing.cc>
#include <tokenizer_info.cc>

namespace xgrammar {

/// Stands in as the base of XGrammar's matcher, which has no way to give up within one mask.
class WatchedParser : public EarleyParser {
 public:
  using EarleyParser::EarleyParser;

  bool Advance(uint8_t byte, bool debug_print = false) {
    constexpr size_t kStatesPerCall = 2048;
    states_ += 1 + scanable_state_history_[scanable_state_history_.size() - 1].size();
    if (states_ >= kStatesPerCall) {
      states_ = 0;
      watch();
    }
    return EarleyParser::Advance(byte, debug_print);
  }

  /// Called now and then while bytes are tried. If it throws, the matcher is of no further use.
  std::function<void()> watch;

 private:
  size_t states_ = 0;
};

}  // namespace xgrammar

#define EarleyParser WatchedParser
#include <grammar_matcher.cc>
#undef EarleyParser
