#include "tokenizer/bpe.h"

#include <bit>
#include <limits>
#include <queue>
#include <stdexcept>
#include <utility>

#include "tokenizer/unicode.h"

namespace cria::tokenizer {

/// A word as a linked list of symbols, with a queue of the merges that were possible when they were
/// added. Reused from word to word, for its buffers.
class Bpe::WordMerger {
 public:
  explicit WordMerger(const Bpe& bpe) : bpe_(bpe) {}

  void encode(std::string_view word, std::vector<int32_t>& ids) {
    if (word.size() > std::numeric_limits<int32_t>::max()) {
      throw std::invalid_argument("the text has a word of over 2 GiB");
    }
    spell(word);
    if (symbols_.empty()) return;
    for (int32_t at = 0; at < std::ssize(symbols_); ++at) offer(at);
    while (!queue_.empty()) {
      const uint64_t best = queue_.top();
      queue_.pop();
      apply(static_cast<int32_t>(best >> 32), static_cast<int32_t>(best));
    }
    for (int32_t at = 0; at != kNone; at = symbols_[at].next) ids.push_back(symbols_[at].id);
  }

 private:
  struct Symbol {
    int32_t id;  // kNone once merged into the symbol before
    int32_t previous;
    int32_t next;
  };

  void spell(std::string_view word) {
    symbols_.clear();
    bool after_unknown = false;
    for (size_t offset = 0; offset < word.size();) {
      int32_t id = bpe_.id_of(next_character(word, offset));
      const bool unknown = id == kNone;
      if (unknown && !(after_unknown && bpe_.options_.fuse_unknown)) {
        id = bpe_.options_.unknown.value_or(kNone);
      }
      after_unknown = unknown;
      const auto at = static_cast<int32_t>(symbols_.size());
      if (id != kNone) symbols_.push_back({id, at - 1, at + 1});
    }
    if (!symbols_.empty()) symbols_.back().next = kNone;
  }

  /// Queues the merge, if any, of the symbol `at` with the next.
  void offer(int32_t at) {
    if (at == kNone || symbols_[at].next == kNone) return;
    const int32_t rank = bpe_.ranks_[bpe_.slot_of(symbols_[at].id, symbols_[symbols_[at].next].id)];
    if (rank != kNone) queue_.push((static_cast<uint64_t>(rank) << 32) | static_cast<uint32_t>(at));
  }

  /// Does nothing if an earlier merge has taken either symbol.
  void apply(int32_t rank, int32_t at) {
    const Merge& merge = bpe_.merges_[rank];
    Symbol& left = symbols_[at];
    if (left.id != merge.left || left.next == kNone) return;
    Symbol& right = symbols_[left.next];
    if (right.id != merge.right) return;

    left.id = merge.result;
    left.next = right.next;
    right.id = kNone;
    if (left.next != kNone) symbols_[left.next].previous = at;
    offer(left.previous);
    offer(at);
  }

  const Bpe& bpe_;
  std::vector<Symbol> symbols_;
  // Rank in the high half, position in the low: lowest rank first, then leftmost.
  std::priority_queue<uint64_t, std::vector<uint64_t>, std::greater<>> queue_;
};

Bpe::Bpe(const Vocabulary& vocabulary, std::vector<Merge> merges, Options options)
    : options_(options),
      merges_(std::move(merges)),
      ranks_(std::bit_ceil(4 * merges_.size()), kNone) {
  // A pair listed twice keeps its later rank, as in Hugging Face.
  for (int32_t rank = 0; rank < std::ssize(merges_); ++rank) {
    ranks_[slot_of(merges_[rank].left, merges_[rank].right)] = rank;
  }
  for (const auto& [token, id] : vocabulary) {
    if (token.empty()) continue;
    size_t end = 0;
    const char32_t character = next_character(token, end);
    if (end != token.size()) continue;
    if (character >= character_ids_.size()) character_ids_.resize(character + 1, kNone);
    character_ids_[character] = id;
  }
  if (options.ignore_merges) whole_words_ = vocabulary;
}

int32_t Bpe::id_of(char32_t character) const {
  return character < character_ids_.size() ? character_ids_[character] : kNone;
}

size_t Bpe::slot_of(int32_t left, int32_t right) const {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;  // Fibonacci hashing
  const uint64_t pair = (static_cast<uint64_t>(left) << 32) | static_cast<uint32_t>(right);
  const size_t mask = ranks_.size() - 1;
  for (size_t slot = ((pair * kGoldenRatio) >> 36) & mask;; slot = (slot + 1) & mask) {
    const int32_t rank = ranks_[slot];
    if (rank == kNone || (merges_[rank].left == left && merges_[rank].right == right)) return slot;
  }
}

void Bpe::encode(const Words& words, std::vector<int32_t>& ids) const {
  WordMerger merger(*this);
  for (size_t i = 0; i < words.size(); ++i) {
    if (const auto whole = whole_words_.find(words[i]); whole != whole_words_.end()) {
      ids.push_back(whole->second);
    } else {
      merger.encode(words[i], ids);
    }
  }
}

}  // namespace cria::tokenizer
