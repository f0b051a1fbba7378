#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "kernels/shapes.h"

namespace cria {

/// The cache's pages, and how many sequences hold each.
class PagePool {
 public:
  explicit PagePool(int pages);

  [[nodiscard]] int free_pages() const { return static_cast<int>(free_.size()); }
  [[nodiscard]] int used_pages() const { return static_cast<int>(holders_.size() - free_.size()); }

  /// There must be a free page. The last one freed comes first, so few are ever touched.
  int32_t take();
  void share(int32_t page) { ++holders_[page]; }
  void release(int32_t page);

 private:
  std::vector<int32_t> free_;
  std::vector<int32_t> holders_;
};

/// The pages of one sequence. A page holds its tokens' ids as well as their keys and values, so the
/// history that the sampler reads is forked and cut back with them. Only full pages are shared.
class PageTable {
 public:
  explicit PageTable(PagePool& pool) : pool_(pool) {}
  PageTable(const PageTable&) = delete;
  PageTable& operator=(const PageTable&) = delete;
  ~PageTable() { clear(); }

  [[nodiscard]] std::span<const int32_t> pages() const { return pages_; }

  /// How many more pages it takes to hold this many tokens.
  [[nodiscard]] int shortfall(int tokens) const;

  /// The pool must have `shortfall(tokens)` free pages.
  void grow(int tokens);

  /// Makes this empty table `parent` cut back to `tokens`. A part-filled last page has to be
  /// copied; that takes a free page, and the copy is returned for the next step to make.
  std::optional<PageCopy> fork(const PageTable& parent, int tokens);

  void clear();

 private:
  PagePool& pool_;
  std::vector<int32_t> pages_;
};

}  // namespace cria
