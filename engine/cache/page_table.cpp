#include "engine/cache/page_table.h"

#include <ranges>
#include <utility>

namespace cria {

PageTable::PageTable(const PageTable& other)
    : pool_(other.pool_),
      pages_(other.pages_),
      prefix_pages_(other.prefix_pages_),
      prefix_(other.prefix_) {
  for (const int32_t page : pages_) pool_->share(page);
}

void PageTable::swap(PageTable& other) noexcept {
  std::swap(pool_, other.pool_);
  pages_.swap(other.pages_);
  std::swap(prefix_pages_, other.prefix_pages_);
  std::swap(prefix_, other.prefix_);
}

std::optional<PageCopy> PageTable::fork(const PageTable& parent, int tokens) {
  const int full = tokens / kPageTokens;
  pages_.assign(parent.pages_.begin(), parent.pages_.begin() + full);
  for (const int32_t page : pages_) pool_->share(page);
  if (tokens % kPageTokens == 0) return std::nullopt;
  grow(tokens);
  return PageCopy{parent.pages_[full], pages_.back()};
}

std::optional<PageCopy> PageTable::unshare_last() {
  const int32_t shared = pages_.back();
  if (!pool_->is_shared(shared)) return std::nullopt;
  pages_.back() = pool_->take();
  pool_->release(shared);
  return PageCopy{shared, pages_.back()};
}

void PageTable::remove_from_prefix_cache() {
  for (const int32_t page : pages_) pool_->remove_from_prefix_cache(page);
}

void PageTable::clear() {
  // Last first, so that a prefix is evicted from its end.
  for (const int32_t page : std::views::reverse(pages_)) pool_->release(page);
  pages_.clear();
  prefix_pages_ = 0;
  prefix_ = PageKey::kEmptyPrefix;
}

}  // namespace cria
