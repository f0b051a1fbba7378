#include "tokenizer/algorithms/vocabulary.h"

#include <bit>
#include <functional>
#include <utility>

namespace cria::tokenizer {
namespace {

uint32_t hash_token(std::string_view token) {
  return static_cast<uint32_t>(std::hash<std::string_view>()(token));
}

}  // namespace

Vocabulary::Vocabulary(size_t expected) : buckets_(std::bit_ceil(2 * expected + 2)) {
  entries_.reserve(expected);
}

void Vocabulary::assign(std::string_view token, int32_t id) {
  if (2 * (entries_.size() + 1) > buckets_.size()) grow();
  const uint32_t hash = hash_token(token);
  Bucket& bucket = buckets_[bucket_of(token, hash)];
  if (bucket.entry != kFree) {
    entries_[bucket.entry].id = id;
    return;
  }
  entries_.push_back({std::string(token), id});
  bucket = {hash, static_cast<uint32_t>(entries_.size() - 1)};
}

std::optional<int32_t> Vocabulary::find(std::string_view token) const {
  if (entries_.empty()) return std::nullopt;
  const uint32_t entry = buckets_[bucket_of(token, hash_token(token))].entry;
  return entry != kFree ? std::optional(entries_[entry].id) : std::nullopt;
}

size_t Vocabulary::bucket_of(std::string_view token, uint32_t hash) const {
  const size_t mask = buckets_.size() - 1;
  for (size_t at = hash & mask;; at = (at + 1) & mask) {
    const Bucket& bucket = buckets_[at];
    if (bucket.entry == kFree || (bucket.hash == hash && entries_[bucket.entry].token == token)) {
      return at;
    }
  }
}

void Vocabulary::grow() {
  const std::vector<Bucket> old = std::exchange(buckets_, std::vector<Bucket>(2 * buckets_.size()));
  for (const Bucket& bucket : old) {
    if (bucket.entry == kFree) continue;
    buckets_[bucket_of(entries_[bucket.entry].token, bucket.hash)] = bucket;
  }
}

}  // namespace cria::tokenizer
