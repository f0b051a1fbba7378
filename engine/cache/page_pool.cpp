#include "engine/cache/page_pool.h"

#include <algorithm>
#include <utility>

namespace cria {

PagePool::PagePool(int pages, int spare_pages)
    : pages_(pages), buckets_(pages, kNone), spare_pages_(spare_pages) {
  blank_.reserve(pages);
}

int32_t PagePool::take() {
  most_used_ = std::max(most_used_, ++used_ + awaited_);
  int32_t page = kNone;
  if (!blank_.empty()) {
    page = blank_.back();
    blank_.pop_back();
  } else if (touched_ < std::min<int64_t>(std::ssize(pages_), most_used_ + spare_pages_)) {
    page = touched_++;
  } else {
    page = oldest_idle_;
    leave_idle_list(pages_[page]);
    remove_from_prefix_cache(page);
  }
  pages_[page].holders = 1;
  return page;
}

void PagePool::share(int32_t page) {
  if (pages_[page].holders++ > 0) return;
  most_used_ = std::max(most_used_, ++used_);
  leave_idle_list(pages_[page]);
}

void PagePool::release(int32_t page, Eviction eviction) {
  Page& entry = pages_[page];
  if (--entry.holders > 0) return;
  --used_;
  if (!entry.prefix_cached()) return blank_.push_back(page);
  entry.older = eviction == Eviction::first ? kNone : newest_idle_;
  entry.newer = eviction == Eviction::first ? oldest_idle_ : kNone;
  (entry.older == kNone ? oldest_idle_ : pages_[entry.older].newer) = page;
  (entry.newer == kNone ? newest_idle_ : pages_[entry.newer].older) = page;
}

void PagePool::leave_idle_list(const Page& page) {
  (page.older == kNone ? oldest_idle_ : pages_[page.older].newer) = page.newer;
  (page.newer == kNone ? newest_idle_ : pages_[page.newer].older) = page.older;
}

size_t PagePool::bucket_of(const PageKey& key) const {
  constexpr uint64_t kGoldenRatio = 0x9E3779B97F4A7C15;
  uint64_t hash = (key.prefix ^ key.salt.hash()) * kGoldenRatio + key.group;
  for (const int32_t token : key.tokens) hash = (hash ^ hash >> 29 ^ token) * kGoldenRatio;
  return (hash >> 32) % buckets_.size();
}

int32_t PagePool::find(const PageKey& key) const {
  int32_t page = buckets_[bucket_of(key)];
  while (page != kNone && pages_[page].key != key) page = pages_[page].next_in_bucket;
  return page;
}

uint64_t PagePool::add_to_prefix_cache(int32_t page, const PageKey& key) {
  const int32_t equal = find(key);
  Page& entry = pages_[page];
  if (equal != kNone && (pages_[equal].holders > 0 || entry.prefix_cached())) {
    return prefix_through(equal);
  }
  if (entry.prefix_cached()) return entry.prefix_through;
  entry.prefix_through = equal == kNone ? ++last_prefix_ : prefix_through(equal);
  // The idle one could be evicted while this sequence runs, and cut off its later pages.
  if (equal != kNone) {
    leave_idle_list(pages_[equal]);
    remove_from_prefix_cache(equal);
    blank_.push_back(equal);
  }
  entry.key = key;
  entry.next_in_bucket = std::exchange(buckets_[bucket_of(key)], page);
  return entry.prefix_through;
}

void PagePool::remove_from_prefix_cache(int32_t page) {
  Page& entry = pages_[page];
  if (!entry.prefix_cached()) return;
  int32_t* link = &buckets_[bucket_of(entry.key)];
  while (*link != page) link = &pages_[*link].next_in_bucket;
  *link = entry.next_in_bucket;
  entry.prefix_through = PageKey::kEmptyPrefix;
}

}  // namespace cria
