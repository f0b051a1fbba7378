#pragma once

#include <atomic>
#include <compare>
#include <functional>
#include <list>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <stop_token>
#include <string>

#include "cria/error.h"
#include "engine/base/worker.h"
#include "engine/grammar/grammar.h"

namespace cria::grammar {

/// A constraint as a request gave it. This is all that a waiting request holds, since automata and
/// masks can be thousands of times larger.
struct Source {
  /// Results are shared only under equal salts, so that timing does not tell one caller which
  /// grammars another has sent.
  std::string salt;
  Syntax syntax;
  std::string text;
  Reply reply;

  [[nodiscard]] size_t bytes() const { return salt.size() + text.size() + bytes_of(reply); }

  auto operator<=>(const Source&) const = default;
};

using SourcePtr = std::shared_ptr<const Source>;

/// What the choices of a running request need of its constraint.
struct Compiled {
  std::shared_ptr<const Grammar> grammar;
  Matcher start;                  ///< Each output follows a copy.
  std::vector<Token> straddlers;  ///< As `find_straddlers` gives them.
};

using CompiledPtr = std::shared_ptr<const Compiled>;

/// Parses and compiles the constraints of one engine, remembers what became of the recent ones,
/// refusals too, and keeps count of their memory. For any thread.
class Store {
 public:
  struct Limits {
    size_t mask_bytes = kMaxMaskBytes;
    size_t cached_bytes = size_t{128} << 20;
    /// Of all compiled grammars, cached or in use. Well above `cached_bytes`, so that there is
    /// always room once requests have ended.
    size_t live_bytes = size_t{512} << 20;
  };

  /// `tokenizer` must outlive the store, and the store every `Compiled`. `on_room` is called
  /// whenever one of those is freed.
  Store(const tokenizer::Tokenizer& tokenizer, int vocab_size, Limits limits,
        std::function<void()> on_room = {});

  /// Throws the `Error` that parsing gives, or that compiling has given before. Equal sources get
  /// the same object while it is remembered.
  SourcePtr check(Source source);

  /// Quick. Null unless it is remembered as compiled.
  [[nodiscard]] CompiledPtr find(const Source& source);

  /// Whether compiling another would stay near the limit.
  [[nodiscard]] bool has_room() const { return live_bytes_ < limits_.live_bytes; }

  /// Slow. Throws as `Compiler::compile` does.
  [[nodiscard]] CompiledPtr compile(const SourcePtr& source, const std::stop_token& stop = {},
                                    Patience patience = Patience::max());

 private:
  /// Has either a grammar or a refusal.
  struct Entry {
    SourcePtr source;
    std::shared_ptr<const Grammar> grammar;
    CompiledPtr compiled;
    std::optional<Error> refusal;

    [[nodiscard]] size_t bytes() const;
  };

  Entry read(const SourcePtr& source);
  template <class Call>
  std::invoke_result_t<Call> remembering_refusal(const SourcePtr& source, const Call& call);
  CompiledPtr count_while_it_lives(Compiled compiled);
  std::optional<Entry> recall(const Source& source);
  Entry remember(Entry entry);

  const tokenizer::Tokenizer& tokenizer_;
  const int vocab_size_;
  const Limits limits_;
  const std::function<void()> on_room_;
  Compiler compiler_;
  std::atomic<size_t> live_bytes_ = 0;

  std::mutex mutex_;          // guards the next three
  std::list<Entry> entries_;  // the most recently used first
  std::map<std::reference_wrapper<const Source>, std::list<Entry>::iterator, std::less<Source>>
      by_source_;
  size_t cached_bytes_ = 0;

  // A large parse takes tens of megabytes, which the allocator then keeps for its thread. So they
  // take turns on this one, while small ones run side by side.
  Worker large_parses_;
};

}  // namespace cria::grammar
