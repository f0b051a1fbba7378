#include "tokenizer/algorithms/bpe.h"

#include <algorithm>
#include <bit>
#include <charconv>
#include <limits>
#include <utility>

#include "cria/error.h"
#include "tokenizer/algorithms/merge_queue.h"
#include "tokenizer/unicode.h"

namespace cria::tokenizer {
namespace {

constexpr size_t kBoundaryBits = 1 << 20;

size_t hash_pair(uint32_t left, uint32_t right) {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;  // Fibonacci hashing
  return (((uint64_t{left} << 24) ^ right) * kGoldenRatio) >> 36;
}

}  // namespace

std::string byte_token(unsigned char byte) {
  constexpr std::string_view kDigits = "0123456789ABCDEF";
  return {'<', '0', 'x', kDigits[byte >> 4], kDigits[byte & 15], '>'};
}

std::string from_byte_token(std::string_view token) {
  if (token.size() == 6 && token.starts_with("<0x") && token.ends_with('>')) {
    uint8_t byte = 0;
    if (std::from_chars(&token[3], &token[5], byte, 16).ptr == &token[5]) {
      return {static_cast<char>(byte)};
    }
  }
  return std::string(token);
}

/// Encodes a word: gives each character a symbol, in a linked list, then merges neighbours by rank.
/// One object serves many words, to reuse its buffers.
class Bpe::WordMerger {
 public:
  WordMerger(const Bpe& bpe, const std::vector<bool>* banned, std::vector<int32_t>& ids)
      : bpe_(bpe), banned_(banned), ids_(ids) {}

  void encode(std::string_view word) {
    if (word.size() > std::numeric_limits<int32_t>::max()) {
      throw Error(ErrorCode::invalid_request, "the text has a word of over 2 GiB");
    }
    const int32_t whole = bpe_.whole_words_.find(word).value_or(kNone);
    if (usable(whole)) return ids_.push_back(whole);
    add_characters(word);
    merge_and_emit();
  }

 private:
  struct Symbol {
    int32_t id;
    int32_t previous;
    int32_t next;
    int32_t merge = kNone;  // the index of the merge that would join it to the next symbol
  };

  [[nodiscard]] bool usable(int32_t id) const {
    if (id == kNone) return false;
    return banned_ == nullptr || id >= std::ssize(*banned_) || !(*banned_)[id] ||
           id >= bpe_.options_.first_private_id;
  }

  void add_characters(std::string_view word) {
    const Options& options = bpe_.options_;
    const auto byte_id = [&](unsigned char byte) { return bpe_.byte_ids_[byte]; };
    // Hugging Face emits an unknown token only at the next known character, after any byte tokens.
    bool unknown_is_pending = false;
    for (size_t offset = 0; offset < word.size();) {
      const size_t begin = offset;
      const int32_t id = bpe_.id_of(next_character(word, offset));
      const std::string_view bytes = word.substr(begin, offset - begin);
      if (usable(id)) {
        if (std::exchange(unknown_is_pending, false)) add(*options.unknown);
        add(id);
      } else if (std::ranges::all_of(bytes, [&](char byte) { return usable(byte_id(byte)); })) {
        for (const char byte : bytes) add(byte_id(byte));
      } else if (options.unknown) {
        if (std::exchange(unknown_is_pending, true) && !options.fuse_unknown) add(*options.unknown);
      }
    }
    if (unknown_is_pending) add(*options.unknown);
  }

  void add(int32_t id) {
    if (!symbols_.empty() && !bpe_.mergeable_[bpe_.boundary_of(symbols_.back().id, id)])
      merge_and_emit();
    const auto at = static_cast<int32_t>(symbols_.size());
    symbols_.push_back({id, at - 1, at + 1});
  }

  void merge_and_emit() {
    if (symbols_.empty()) return;
    symbols_.back().next = kNone;
    queue_.start_word(symbols_.size());
    for (int32_t at = 0; at < std::ssize(symbols_); ++at) queue_merge(at);
    for (MergeQueue::Entry entry{}; queue_.pop(entry);) apply(entry.rank, entry.at);
    for (int32_t at = 0; at != kNone; at = symbols_[at].next) ids_.push_back(symbols_[at].id);
    symbols_.clear();
  }

  /// Queues the merge, if any, of the symbol `at` with the next.
  void queue_merge(int32_t at) {
    Symbol& left = symbols_[at];
    left.merge = kNone;
    if (left.next == kNone) return;
    const int32_t merge = bpe_.merge_table_[bpe_.bucket_of(left.id, symbols_[left.next].id)];
    if (merge == kNone || !usable(bpe_.merges_[merge].result)) return;
    left.merge = merge;
    queue_.push({bpe_.merges_[merge].rank, at});
  }

  /// Does nothing if an earlier merge has taken either symbol.
  void apply(int32_t rank, int32_t at) {
    Symbol& left = symbols_[at];
    if (left.merge == kNone || bpe_.merges_[left.merge].rank != rank) return;
    Symbol& right = symbols_[left.next];
    left.id = bpe_.merges_[left.merge].result;
    left.next = right.next;
    right.merge = kNone;
    if (left.next != kNone) symbols_[left.next].previous = at;
    if (left.previous != kNone) queue_merge(left.previous);
    queue_merge(at);
  }

  const Bpe& bpe_;
  const std::vector<bool>* banned_;
  std::vector<int32_t>& ids_;
  std::vector<Symbol> symbols_;
  MergeQueue queue_;
};

Bpe::Bpe(Vocabulary vocabulary, std::vector<Merge> merges, Options options)
    : options_(options),
      merges_(std::move(merges)),
      merge_table_(std::bit_ceil(4 * merges_.size()), kNone),
      // An empty token has no first or last character, so with one a word is never cut.
      mergeable_(kBoundaryBits, vocabulary.contains("")) {
  ends_.resize(options.unknown.value_or(0) + 1);
  for (const auto& [token, id] : vocabulary) {
    if (id >= std::ssize(ends_)) ends_.resize(id + 1);
    if (token.empty()) continue;
    size_t second = 0;
    size_t end = token.size();
    const char32_t first = next_character(token, second);
    ends_[id] = {first, previous_character(token, end)};
    if (second != token.size()) continue;
    if (first >= character_ids_.size()) character_ids_.resize(first + 1, kNone);
    character_ids_[first] = id;
  }
  // A pair listed twice keeps its later rank, as in Hugging Face.
  for (int32_t index = 0; index < std::ssize(merges_); ++index) {
    const Merge& merge = merges_[index];
    merge_table_[bucket_of(merge.left, merge.right)] = index;
    mergeable_[boundary_of(merge.left, merge.right)] = true;
  }
  for (int byte = 0; byte < 256; ++byte) {
    byte_ids_[byte] =
        options.byte_fallback ? vocabulary.find(byte_token(byte)).value_or(kNone) : kNone;
  }
  if (options.ignore_merges) whole_words_ = std::move(vocabulary);
}

int32_t Bpe::id_of(char32_t character) const {
  return character < character_ids_.size() ? character_ids_[character] : kNone;
}

size_t Bpe::bucket_of(int32_t left, int32_t right) const {
  const size_t mask = merge_table_.size() - 1;
  for (size_t bucket = hash_pair(left, right) & mask;; bucket = (bucket + 1) & mask) {
    const int32_t index = merge_table_[bucket];
    if (index == kNone || (merges_[index].left == left && merges_[index].right == right)) {
      return bucket;
    }
  }
}

size_t Bpe::boundary_of(int32_t left, int32_t right) const {
  return hash_pair(ends_[left].last, ends_[right].first) % kBoundaryBits;
}

void Bpe::encode(const Words& words, const std::vector<bool>* banned,
                 std::vector<int32_t>& ids) const {
  WordMerger merger(*this, banned, ids);
  for (size_t i = 0; i < words.size(); ++i) merger.encode(words[i]);
}

}  // namespace cria::tokenizer
