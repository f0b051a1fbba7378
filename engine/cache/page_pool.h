#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "engine/cache/cache_salt.h"
#include "kernels/shapes.h"

namespace cria {

/// What a full page holds: its tokens, and the id of the prefix before them. Keys are compared
/// whole, so a hash collision can never give a request another's cache. In any cache group but the
/// first, the key is just the group and the id of the prefix that ends with the page.
struct PageKey {
  static constexpr uint64_t kEmptyPrefix = 0;

  uint64_t prefix = kEmptyPrefix;
  std::array<int32_t, kPageTokens> tokens{};
  CacheSalt salt;  ///< Only a first page has one; the others depend on it through `prefix`.
  int group = 0;

  bool operator==(const PageKey&) const = default;
};

/// When an idle page is evicted.
enum class Eviction { in_turn, first };

/// The pages of the key-value cache, and the prefix cache over them. A page is held by one or more
/// sequences, or blank, or idle: prefix-cached and held by none. Idle pages are evicted least
/// recently used first. Only the constructor allocates.
class PagePool {
 public:
  static constexpr int32_t kNone = -1;

  /// Memory that is never touched costs nothing on a CPU. So the pool evicts an idle page rather
  /// than touch more than `spare_pages` beyond the most that were ever held or awaited at once.
  PagePool(int pages, int spare_pages);

  [[nodiscard]] int used_pages() const { return used_; }
  /// Blank and idle ones.
  [[nodiscard]] int free_pages() const { return static_cast<int>(pages_.size()) - used_; }

  /// There must be a free page.
  int32_t take();
  void share(int32_t page);
  void release(int32_t page, Eviction eviction = Eviction::in_turn);
  /// Counts idle pages that a running sequence should not have to evict to grow. Negative to undo.
  void count_awaited(int pages) { awaited_ += pages; }
  [[nodiscard]] bool is_shared(int32_t page) const { return pages_[page].holders > 1; }

  /// The page that is prefix-cached under `key`, or `kNone`.
  [[nodiscard]] int32_t find(const PageKey& key) const;
  /// The id of the prefix that ends with this prefix-cached page. No id is ever reused.
  [[nodiscard]] uint64_t prefix_through(int32_t page) const { return pages_[page].prefix_through; }

  /// Adds a held page, unless a held one with this key is there; it replaces an idle one. Returns
  /// the id of the prefix through it.
  uint64_t add_to_prefix_cache(int32_t page, const PageKey& key);
  /// The page must be held. Does nothing if it is not there.
  void remove_from_prefix_cache(int32_t page);

 private:
  struct Page {
    int32_t holders = 0;
    int32_t next_in_bucket = kNone;
    // Its neighbours among the idle pages.
    int32_t older = kNone;
    int32_t newer = kNone;
    uint64_t prefix_through = PageKey::kEmptyPrefix;
    PageKey key;

    [[nodiscard]] bool prefix_cached() const { return prefix_through != PageKey::kEmptyPrefix; }
  };

  [[nodiscard]] size_t bucket_of(const PageKey& key) const;
  void leave_idle_list(const Page& page);

  std::vector<Page> pages_;
  std::vector<int32_t> buckets_;  // the prefix cache: a hash table, chained through the pages
  std::vector<int32_t> blank_;    // free pages that have been used before
  int32_t oldest_idle_ = kNone;
  int32_t newest_idle_ = kNone;
  int spare_pages_;
  int touched_ = 0;  // pages from this one up have never been used
  int used_ = 0;
  int awaited_ = 0;
  int most_used_ = 0;
  uint64_t last_prefix_ = PageKey::kEmptyPrefix;
};

}  // namespace cria
