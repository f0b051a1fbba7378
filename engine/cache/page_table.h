#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "engine/cache/page_pool.h"

namespace cria {

/// The pages of one sequence. A page holds its tokens' ids as well as their keys and values, so the
/// history that the sampler reads is shared, forked and cut back with them. A copy of a table
/// shares all of its pages; only a full one may stay shared once the sequence goes on. `token_at`
/// gives the sequence's token at a position, and `salt` is its request's.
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
  [[nodiscard]] int shortfall(int tokens) const;

  /// The pool must have `shortfall(tokens)` free pages.
  void grow(int tokens);

  /// Makes this empty table `parent` cut back to `tokens`. A part-filled last page has to be
  /// copied; that takes a free page, and the copy is returned for the next step to make.
  std::optional<PageCopy> fork(const PageTable& parent, int tokens);

  /// Before a part-filled last page is written: if it is shared, swaps it for a free page and
  /// returns the copy that the step has to make.
  std::optional<PageCopy> unshare_last();

  /// Starts this empty table with listed pages for up to `most` tokens; returns how many they hold.
  template <class TokenAt>
  int adopt_listed(int most, const CacheSalt& salt, const TokenAt& token_at) {
    while ((listed_ + 1) * kPageTokens <= most) {
      const int32_t page = pool_->find(next_key(salt, token_at));
      if (page == PagePool::kNone) break;
      pages_.push_back(page);
      pool_->share(page);
      prefix_ = pool_->prefix_through(page);
      ++listed_;
    }
    return listed_ * kPageTokens;
  }

  /// Offers the full pages among the first `tokens` to other sequences with this salt.
  template <class TokenAt>
  void list(int tokens, const CacheSalt& salt, const TokenAt& token_at) {
    for (; (listed_ + 1) * kPageTokens <= tokens; ++listed_) {
      prefix_ = pool_->list(pages_[listed_], next_key(salt, token_at));
    }
  }

  /// Withdraws every page from the offer.
  void unlist();

  void clear();

 private:
  void swap(PageTable& other) noexcept;

  template <class TokenAt>
  [[nodiscard]] PageKey next_key(const CacheSalt& salt, const TokenAt& token_at) const {
    PageKey key{.prefix = prefix_, .salt = listed_ == 0 ? salt : CacheSalt()};
    for (int i = 0; i < kPageTokens; ++i) key.tokens[i] = token_at(listed_ * kPageTokens + i);
    return key;
  }

  PagePool* pool_;
  std::vector<int32_t> pages_;
  int listed_ = 0;                           // pages that have been adopted or offered
  uint64_t prefix_ = PageKey::kEmptyPrefix;  // that they make up
};

}  // namespace cria
