#pragma once

// Turns a JSON Schema, a regex or GBNF into masks of the tokens that may come next. This header is
// all that other folders see. A constraint passes through these subfolders:
//
//   schema/, syntax/  read its text into rules
//   automata/         turns the rules into automata over bytes, and enforces the limits on size
//   masks/            fits the automata to a vocabulary and follows an output, with XGrammar
//   validation/       checks a finished JSON value for what masks cannot enforce

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string_view>

#include "cria/request.h"
#include "tokenizer/tokenizer.h"

namespace cria::grammar {

enum class Syntax { json_schema, regex, gbnf };

/// A constraint that has been read and checked. It does not depend on a vocabulary.
class Grammar;

/// Quick, for any thread. Throws `Error` (invalid_request), naming the request's key and the cause.
std::shared_ptr<const Grammar> parse(Syntax syntax, std::string_view text);

[[nodiscard]] bool is_schema(const Grammar& grammar);

/// Whether `json` is valid under the schema that `grammar` came from. Masks alone let some invalid
/// values through, such as a repeated key. Takes bounded time and stack; for any thread.
[[nodiscard]] bool passes_schema(const Grammar& grammar, std::string_view json);

/// Follows one output through its grammar. It never allows a token that has no text, such as EOS:
/// the caller decides how an output ends. Copies are independent. If the grammar is so ambiguous
/// that matching takes too long, it throws `Error` (invalid_request) and cannot be used again.
class Matcher {
 public:
  Matcher(const Matcher& other);
  Matcher(Matcher&& other) noexcept;
  Matcher& operator=(Matcher other) noexcept;
  ~Matcher();

  /// False, with nothing changed, if the token cannot come next.
  bool accept(Token token);
  /// Takes back the last accepted tokens.
  void rollback(int tokens);
  /// Whether the output may end here, or after `more` bytes.
  [[nodiscard]] bool is_complete(std::string_view more = {});
  /// Sets bit `token % 32` of word `token / 32` for the tokens that can come next, and clears all
  /// others. `mask` has a word for every 32 of the compiler's `vocab_size`, rounded up.
  void fill_mask(std::span<uint32_t> mask);
  /// Whether matching has lately taken so long that more of it may fail.
  [[nodiscard]] bool is_slow() const;

 private:
  friend class Compiler;
  struct State;
  explicit Matcher(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

/// Precomputes the masks of grammars for one vocabulary, and caches the recent results. It costs
/// nothing until first used.
class Compiler {
 public:
  /// `tokenizer` must outlive the compiler; matchers need neither.
  Compiler(const tokenizer::Tokenizer& tokenizer, int vocab_size);
  ~Compiler();

  /// A matcher for a new output, if the grammar is cached under this salt. Quick, for any thread.
  [[nodiscard]] std::optional<Matcher> find(const Grammar& grammar, std::string_view salt = {});
  /// The same, compiling if need be. Slow; one thread at a time. Throws `Error`.
  [[nodiscard]] Matcher compile(const Grammar& grammar, std::string_view salt = {});

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace cria::grammar
