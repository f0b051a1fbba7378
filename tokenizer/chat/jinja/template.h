#pragma once

#include <functional>
#include <set>
#include <string>
#include <string_view>

#include "tokenizer/chat/jinja/syntax.h"

namespace cria::chat {

/// A Jinja template, with the settings and additions of transformers' `apply_chat_template`.
/// Immutable, so any thread may render it. Every failure is an Error that names its line.
class Template {
 public:
  explicit Template(std::string_view source);

  [[nodiscard]] Text render(const Dict& variables, Budget budget = Budget()) const {
    return render_from(budget, variables);
  }
  /// For renderings that share a budget.
  [[nodiscard]] Text render_from(Budget& budget, const Dict& variables) const;

  /// Whether it has this string as a constant, as it does each role that it tests for.
  [[nodiscard]] bool mentions(std::string_view word) const { return constants_.contains(word); }

 private:
  void note_constants(const Block& block);
  void note_constants(const Expression& expression);

  Block body_;
  std::set<std::string, std::less<>> constants_;
};

}  // namespace cria::chat
