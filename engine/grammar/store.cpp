#include "engine/grammar/store.h"

#include <utility>

#include "engine/base/thread.h"

namespace cria::grammar {

size_t Store::Entry::bytes() const {
  constexpr size_t kOverhead = 512;
  return kOverhead + source->bytes() + (grammar ? bytes_of(*grammar) : 0) +
         (compiled ? compiled->start.compiled_bytes() : 0);
}

Store::Store(const tokenizer::Tokenizer& tokenizer, int vocab_size, Limits limits,
             std::function<void()> on_room)
    : tokenizer_(tokenizer),
      vocab_size_(vocab_size),
      limits_(limits),
      on_room_(std::move(on_room)),
      compiler_(tokenizer, vocab_size, limits.mask_bytes) {}

SourcePtr Store::check(Source source) {
  check_text(source.syntax, source.text, source.reply);  // so that nothing oversized is remembered
  return read(std::make_shared<const Source>(std::move(source))).source;
}

CompiledPtr Store::find(const Source& source) {
  const std::optional<Entry> entry = recall(source);
  return entry ? entry->compiled : nullptr;
}

CompiledPtr Store::compile(const SourcePtr& source, const std::stop_token& stop,
                           Patience patience) {
  Entry entry = read(source);
  if (entry.compiled) return entry.compiled;
  entry.compiled = remembering_refusal(source, [&] {
    return count_while_it_lives({entry.grammar, compiler_.compile(*entry.grammar, stop, patience),
                                 find_straddlers(source->reply.frame, tokenizer_, vocab_size_)});
  });
  return remember(std::move(entry)).compiled;
}

/// The entry of a source that is not refused, which is parsed unless it is remembered.
Store::Entry Store::read(const SourcePtr& source) {
  const auto parse_with = [&](Effort effort) -> std::optional<Entry> {
    if (std::optional<Entry> known = recall(*source)) return known;
    auto grammar = remembering_refusal(
        source, [&] { return parse(source->syntax, source->text, effort, source->reply); });
    if (!grammar) return std::nullopt;
    return remember({source, std::move(grammar)});
  };
  std::optional<Entry> entry = recall(*source);
  if (!entry) entry = on_own_thread([&] { return parse_with(Effort::small); });
  if (!entry) entry = large_parses_.post([&] { return parse_with(Effort::any); }).get();
  if (entry->refusal) throw Error(*entry->refusal);
  return *std::move(entry);
}

template <class Call>
std::invoke_result_t<Call> Store::remembering_refusal(const SourcePtr& source, const Call& call) {
  try {
    return call();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::invalid_request) remember({.source = source, .refusal = error});
    throw;
  }
}

CompiledPtr Store::count_while_it_lives(Compiled compiled) {
  const size_t bytes = bytes_of(*compiled.grammar) + compiled.start.compiled_bytes();
  auto owned = std::make_unique<const Compiled>(std::move(compiled));
  live_bytes_ += bytes;
  return {owned.release(), [this, bytes](const Compiled* freed) {
            delete freed;
            live_bytes_ -= bytes;
            if (on_room_) on_room_();
          }};
}

std::optional<Store::Entry> Store::recall(const Source& source) {
  const std::scoped_lock lock(mutex_);
  const auto found = by_source_.find(source);
  if (found == by_source_.end()) return std::nullopt;
  entries_.splice(entries_.begin(), entries_, found->second);
  return entries_.front();
}

/// Returns what is remembered afterwards, which may be what another thread found first.
Store::Entry Store::remember(Entry entry) {
  std::list<Entry> dropped;  // freed after the lock, so that `recall` stays quick
  const std::scoped_lock lock(mutex_);
  const auto drop = [&](std::list<Entry>::iterator old) {
    cached_bytes_ -= old->bytes();
    by_source_.erase(*old->source);
    dropped.splice(dropped.end(), entries_, old);
  };
  if (const auto found = by_source_.find(*entry.source); found != by_source_.end()) {
    if (!entry.compiled && !entry.refusal) return *found->second;
    drop(found->second);
  }
  cached_bytes_ += entry.bytes();
  entries_.push_front(std::move(entry));
  by_source_.emplace(*entries_.front().source, entries_.begin());
  while (cached_bytes_ > limits_.cached_bytes && entries_.size() > 1) {
    drop(std::prev(entries_.end()));
  }
  return entries_.front();
}

}  // namespace cria::grammar
