#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/cache/page_pool.h"

namespace cria {

/// The pages of one sequence. A page holds its tokens' ids as well as their keys and values, so the
/// history that the sampler reads is shared, forked and cut back with them. A copy of a table
/// shares all of its pages, but a part-filled one must be unshared before it is written.
///
/// Below, `token_at(position)` gives the sequence's token, and `salt` is its request's.
class PageTable {
 public:
  explicit PageTable(PagePool& pool) : pool_(&pool) {}
  PageTable(const PageTable& other);
  PageTable(PageTable&& other) noexcept : pool_(other.pool_) { swap(other); }
  PageTable& operator=(PageTable other) noexcept {
    swap(other);
    return *this;
  }
  ~PageTable() { clear(); }

  [[nodiscard]] std::span<const int32_t> pages() const { return pages_; }

  /// How many more pages it takes to hold this many tokens.
  [[nodiscard]] int missing(int tokens) const {
    return std::max(0, ceil_div(tokens, kPageTokens) - static_cast<int>(pages_.size()));
  }

  /// The pool must have `missing(tokens)` free pages.
  void grow(int tokens) {
    for (int count = missing(tokens); count > 0; --count) pages_.push_back(pool_->take());
  }

  /// Makes this empty table `parent` cut back to `tokens`. A part-filled last page has to be
  /// copied; that takes a free page, and the copy is returned for the next step to make.
  std::optional<PageCopy> fork(const PageTable& parent, int tokens);

  /// Before a part-filled last page is written: if it is shared, swaps it for a free page and
  /// returns the copy that the step has to make.
  std::optional<PageCopy> unshare_last();

  /// Starts this empty table with prefix-cached pages of up to `most` tokens. Returns how many.
  template <class TokenAt>
  int reuse_prefix(int most, const CacheSalt& salt, const TokenAt& token_at) {
    while ((prefix_pages_ + 1) * kPageTokens <= most) {
      const int32_t page = pool_->find(next_key(salt, token_at));
      if (page == PagePool::kNone) break;
      pages_.push_back(page);
      pool_->share(page);
      prefix_ = pool_->prefix_through(page);
      ++prefix_pages_;
    }
    return prefix_pages_ * kPageTokens;
  }

  /// Lets other sequences with this salt reuse the full pages among the first `tokens`.
  template <class TokenAt>
  void add_to_prefix_cache(int tokens, const CacheSalt& salt, const TokenAt& token_at) {
    for (; (prefix_pages_ + 1) * kPageTokens <= tokens; ++prefix_pages_) {
      prefix_ = pool_->add_to_prefix_cache(pages_[prefix_pages_], next_key(salt, token_at));
    }
  }

  void remove_from_prefix_cache();

  void clear();

 private:
  void swap(PageTable& other) noexcept;

  template <class TokenAt>
  [[nodiscard]] PageKey next_key(const CacheSalt& salt, const TokenAt& token_at) const {
    PageKey key{.prefix = prefix_, .salt = prefix_pages_ == 0 ? salt : CacheSalt()};
    for (int i = 0; i < kPageTokens; ++i) key.tokens[i] = token_at(prefix_pages_ * kPageTokens + i);
    return key;
  }

  PagePool* pool_;
  std::vector<int32_t> pages_;
  int prefix_pages_ = 0;                     // taken from the prefix cache, or added to it
  uint64_t prefix_ = PageKey::kEmptyPrefix;  // the id of the prefix that they make up
};

}  // namespace cria
