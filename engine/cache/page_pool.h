#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "engine/cache/cache_salt.h"
#include "kernels/shapes.h"

namespace cria {

/// What a full page holds: its tokens, and which prefix comes before them. Keys are compared whole,
/// so a hash collision can never give a request another's cache.
struct PageKey {
  static constexpr uint64_t kEmptyPrefix = 0;

  uint64_t prefix = kEmptyPrefix;
  std::array<int32_t, kPageTokens> tokens{};
  CacheSalt salt;  ///< Only a first page has one; the others depend on it through `prefix`.

  bool operator==(const PageKey&) const = default;
};

/// The cache's pages. A full page is listed under its key, and stays listed after its last holder
/// lets go, until it is the least recently used and its room is needed. Nothing here allocates.
class PagePool {
 public:
  static constexpr int32_t kNone = -1;

  /// Idle listed pages are evicted rather than let the pages ever touched grow more than
  /// `spare_pages` beyond the most that were held at once.
  PagePool(int pages, int spare_pages);

  [[nodiscard]] int used_pages() const { return used_; }
  /// Counts those that can be evicted.
  [[nodiscard]] int free_pages() const { return static_cast<int>(pages_.size()) - used_; }

  /// There must be a free page.
  int32_t take();
  void share(int32_t page);
  void release(int32_t page);
  [[nodiscard]] bool is_shared(int32_t page) const { return pages_[page].holders > 1; }

  /// The page listed under `key`, or `kNone`.
  [[nodiscard]] int32_t find(const PageKey& key) const;
  /// Names the prefix that ends with this listed page. A name is never used twice.
  [[nodiscard]] uint64_t prefix_through(int32_t page) const { return pages_[page].prefix_through; }

  /// Lists a held page, unless an equal one is listed. Returns the name of the prefix through it.
  uint64_t list(int32_t page, const PageKey& key);
  /// Does nothing if the held page is not listed.
  void unlist(int32_t page);

 private:
  struct Page {
    int32_t holders = 0;
    int32_t next_in_bucket = kNone;
    // Among the idle listed pages.
    int32_t older = kNone;
    int32_t newer = kNone;
    uint64_t prefix_through = PageKey::kEmptyPrefix;
    PageKey key;

    [[nodiscard]] bool listed() const { return prefix_through != PageKey::kEmptyPrefix; }
  };

  [[nodiscard]] size_t bucket_of(const PageKey& key) const;
  void leave_idle_list(const Page& page);

  std::vector<Page> pages_;
  std::vector<int32_t> buckets_;
  std::vector<int32_t> blank_;  // touched before, and neither held nor listed
  int32_t oldest_idle_ = kNone;
  int32_t newest_idle_ = kNone;
  int spare_pages_;
  int touched_ = 0;
  int used_ = 0;
  int most_used_ = 0;
  uint64_t last_prefix_ = PageKey::kEmptyPrefix;
};

}  // namespace cria
