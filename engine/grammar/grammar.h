#pragma once

// Turns a JSON Schema, a regex or GBNF into masks of the tokens that may come next. This header,
// frame.h and store.h are all that other folders see. A constraint passes through these subfolders:
//
//   schema/           reads a JSON Schema, of any draft, into one form
//   schema_rules/     turns that into rules, as syntax/ does a regex, GBNF or a chat's reply
//   automata/         turns the rules into automata over bytes, and enforces the limits on size
//   masks/            fits the automata to a vocabulary and follows an output, with XGrammar
//   validation/       checks a finished JSON value for what masks cannot enforce

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string_view>

#include "cria/request.h"
#include "engine/base/thread_clock.h"
#include "engine/grammar/frame.h"
#include "engine/grammar/schema/values.h"
#include "tokenizer/tokenizer.h"

namespace cria::grammar {

/// `none` is for a reply in which only calls of tools are constrained.
enum class Syntax { json_schema, regex, gbnf, none };

/// A constraint that has been read and checked. It does not depend on a vocabulary.
class Grammar;

/// Work is first tried with a small effort, so that it never waits behind the costly kind.
enum class Effort {
  small,  ///< A fraction of the limits, which is enough for nearly all.
  any,
};

/// Null if it takes more than a small effort and may not. Throws `Error` (invalid_request), naming
/// the request's key and the cause. For any thread that has a stack of the usual size.
std::shared_ptr<const Grammar> parse(Syntax syntax, std::string_view text,
                                     Effort effort = Effort::any, const Reply& reply = {});

/// The first of the checks that `parse` makes: those of the text's size and encoding.
void check_text(Syntax syntax, std::string_view text, const Reply& reply);

/// About how much memory it holds.
[[nodiscard]] size_t bytes_of(const Grammar& grammar);
[[nodiscard]] size_t bytes_of(const Reply& reply);

/// Whether `json` is valid under the schema that `grammar` came from. Masks alone let some invalid
/// values through, such as a repeated key. Takes bounded time and stack; for any thread.
[[nodiscard]] bool passes_schema(const Grammar& grammar, std::string_view json);
/// The same, or nothing if that takes more than a small effort and may not.
[[nodiscard]] std::optional<bool> try_schema(const Grammar& grammar, std::string_view json,
                                             Effort effort);

/// Whether the grammar has a tool of this name, and `json` is valid as its arguments. The work is
/// bounded in proportion to the size of `json`, so it costs little beside writing that.
[[nodiscard]] bool passes_tool(const Grammar& grammar, std::string_view name,
                               std::string_view json);
/// Those that a tool takes under `key`, if its arguments are written as parameters.
[[nodiscard]] Types types_of_parameter(const Grammar& grammar, std::string_view name,
                                       std::string_view key);

/// Thrown when a deadline has passed. The call that throws it has changed nothing.
struct OutOfTime {};

/// Follows one output through its grammar. It allows a special token only as a marker of a `Frame`:
/// the caller decides how an output ends. Copies are independent. If the grammar is so ambiguous
/// that matching takes too long, it throws `Error` (invalid_request).
class Matcher {
 public:
  Matcher(const Matcher& other);
  Matcher(Matcher&& other) noexcept;
  Matcher& operator=(Matcher other) noexcept;
  ~Matcher();

  /// False, with nothing changed, if these marked bytes cannot come next.
  bool accept(std::string_view bytes);
  /// Takes back the last calls of `accept` that succeeded.
  void rollback(int calls);
  /// Whether the output may end here, or after `more` bytes.
  [[nodiscard]] bool is_complete(std::string_view more = {});
  /// Sets bit `token % 32` of word `token / 32` for the tokens that can come next, and clears all
  /// others. `mask` has a word for every 32 of the compiler's `vocab_size`, rounded up.
  void fill_mask(std::span<uint32_t> mask);
  /// From then on, `accept`, `is_complete` and `fill_mask` throw `OutOfTime`. At first it is never.
  void set_deadline(ThreadClock::time_point deadline);
  /// The memory of the masks that all copies share.
  [[nodiscard]] size_t compiled_bytes() const;

 private:
  friend class Compiler;
  struct State;
  explicit Matcher(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

using Patience = std::chrono::nanoseconds;

constexpr size_t kMaxMaskBytes = size_t{128} << 20;  ///< Of one grammar.

/// Precomputes the masks of grammars for one vocabulary. It costs nothing until first used.
class Compiler {
 public:
  /// `tokenizer` must outlive the compiler; matchers need neither.
  Compiler(const tokenizer::Tokenizer& tokenizer, int vocab_size, size_t max_bytes = kMaxMaskBytes);
  ~Compiler();

  /// A matcher for a new output. Slow; for any thread. Throws `Error`: invalid_request if the masks
  /// are too large, and cancelled soon after `stop` asks for it. Throws `OutOfTime` once it has
  /// taken more processor time than `patience`.
  [[nodiscard]] Matcher compile(const Grammar& grammar, const std::stop_token& stop = {},
                                Patience patience = Patience::max());

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace cria::grammar
