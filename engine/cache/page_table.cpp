#include "engine/cache/page_table.h"

#include <algorithm>
#include <utility>

namespace cria {

PageTable::PageTable(PagePool& pool, const Capacity& capacity)
    : pool_(&pool), capacity_(&capacity) {
  for (const int window : capacity.windows) groups_.push_back({window});
}

PageTable::PageTable(const PageTable& other)
    : pool_(other.pool_),
      capacity_(other.capacity_),
      groups_(other.groups_),
      prefix_(other.prefix_),
      parting_page_(other.parting_page_) {
  for (const Group& group : groups_) {
    for (const int32_t page : group.pages) pool_->share(page);
  }
}

void PageTable::swap(PageTable& other) noexcept {
  std::swap(pool_, other.pool_);
  std::swap(capacity_, other.capacity_);
  std::swap(groups_, other.groups_);
  std::swap(prefix_, other.prefix_);
  std::swap(parting_page_, other.parting_page_);
  std::swap(awaited_, other.awaited_);
}

int PageTable::missing(int tokens) const {
  const int end = ceil_div(tokens, kPageTokens);
  int count = 0;
  for (const Group& group : groups_) {
    const int most = capacity_->most_held(end - group.first, group.window);
    count += std::max(most - static_cast<int>(group.pages.size()), 0);
  }
  return count;
}

void PageTable::grow(int tokens) {
  for (Group& group : groups_) {
    while (group.end() * kPageTokens < tokens) group.pages.push_back(pool_->take());
  }
}

void PageTable::slide(int confirmed, int prompt_length) {
  // Another sequence computes at least the last token itself, and starts at the top of its page.
  const int resume_page = std::max(confirmed - 1, 0) / kPageTokens;
  for (Group& group : groups_) {
    const int first = group.first_needed(resume_page * kPageTokens);
    if (first <= group.first) continue;
    // A chat's next turn may part from this prompt a few tokens before its end.
    const auto leads_to = [&](int index, int page) {
      return index < page && index + 1 >= group.first_needed(page * kPageTokens);
    };
    for (int index = group.first; index < first; ++index) {
      const bool is_awaited =
          leads_to(index, prompt_length / kPageTokens) || leads_to(index, parting_page_);
      if (is_awaited && !pool_->is_shared(group.at(index))) {
        pool_->count_awaited(1);
        ++awaited_;
      }
      pool_->release(group.at(index), is_awaited ? Eviction::in_turn : Eviction::first);
    }
    group.pages.erase(group.pages.begin(), group.pages.begin() + (first - group.first));
    group.first = first;
  }
}

int32_t PageTable::add_span(Step& step, int position, int token_count) const {
  const int32_t first_page = step.add_sequence(position, token_count, pages());
  for (size_t index = 1; index < groups_.size(); ++index) {
    step.add_table(groups_[index].pages, groups_[index].first);
  }
  return first_page;
}

bool PageTable::fork(const PageTable& parent, int tokens) {
  const auto has_slid_past = [&](const Group& group) {
    return group.first > group.first_needed(tokens);
  };
  if (std::ranges::any_of(parent.groups_, has_slid_past)) return false;
  for (size_t nth = 0; Group& group : groups_) {
    const Group& source = parent.groups_[nth++];
    for (group.first = group.first_needed(tokens); group.end() < tokens / kPageTokens;) {
      pool_->share(group.pages.emplace_back(source.at(group.end())));
    }
  }
  return true;
}

void PageTable::copy_rest(const PageTable& parent, int tokens, std::vector<PageCopy>& copies) {
  if (tokens % kPageTokens == 0) return;
  grow(tokens);
  for (size_t nth = 0; const Group& group : groups_) {
    copies.push_back({parent.groups_[nth++].at(tokens / kPageTokens), group.pages.back()});
  }
}

void PageTable::unshare_last(std::vector<PageCopy>& copies) {
  for (Group& group : groups_) {
    const int32_t shared = group.pages.back();
    if (!pool_->is_shared(shared)) continue;
    group.pages.back() = pool_->take();
    pool_->release(shared);
    copies.push_back({shared, group.pages.back()});
  }
}

PageKey PageTable::key_after(const Prefix& prefix, const Text& text) {
  PageKey key{.prefix = prefix.id, .salt = prefix.pages == 0 ? text.salt : CacheSalt()};
  for (int i = 0; i < kPageTokens; ++i)
    key.tokens[i] = text.token_at(prefix.pages * kPageTokens + i);
  return key;
}

int PageTable::reuse_prefix(int most, const Text& text) {
  // Until the length is known, a group lists every page that is cached and `kNone` for the others,
  // and its `first` is where its last unbroken run starts.
  Prefix matched;
  while (matched.pages < most / kPageTokens) {
    const int32_t page = pool_->find(key_after(matched, text));
    if (page == PagePool::kNone) break;
    matched = {matched.pages + 1, pool_->prefix_through(page)};
    bool can_carry_on = true;
    for (int nth = 0; Group& group : groups_) {
      group.pages.push_back(nth == 0 ? page : pool_->find({.prefix = matched.id, .group = nth}));
      if (group.pages.back() == PagePool::kNone) group.first = matched.pages;
      can_carry_on &= group.first <= group.first_needed(matched.pages * kPageTokens);
      ++nth;
    }
    if (can_carry_on) prefix_ = matched;
  }
  parting_page_ = matched.pages;

  for (Group& group : groups_) {
    group.first = group.first_needed(prefix_.pages * kPageTokens);
    group.pages.resize(prefix_.pages);
    group.pages.erase(group.pages.begin(), group.pages.begin() + group.first);
    for (const int32_t page : group.pages) pool_->share(page);
  }
  return prefix_.pages * kPageTokens;
}

void PageTable::add_to_prefix_cache(int tokens, const Text& text) {
  for (; has_new_page(tokens); ++prefix_.pages) {
    prefix_.id = pool_->add_to_prefix_cache(pages()[prefix_.pages], key_after(prefix_, text));
    for (int nth = 1; nth < std::ssize(groups_); ++nth) {
      if (!groups_[nth].holds(prefix_.pages)) continue;
      pool_->add_to_prefix_cache(groups_[nth].at(prefix_.pages),
                                 {.prefix = prefix_.id, .group = nth});
    }
  }
}

void PageTable::remove_from_prefix_cache() {
  for (const Group& group : groups_) {
    for (const int32_t page : group.pages) pool_->remove_from_prefix_cache(page);
  }
}

void PageTable::clear() {
  if (groups_.empty()) return;
  // Last first, so that a prefix is evicted from its end.
  for (int index = groups_.front().end(); index-- > 0;) {
    for (const Group& group : groups_) {
      if (group.holds(index)) pool_->release(group.at(index));
    }
  }
  for (Group& group : groups_) {
    group.first = 0;
    group.pages.clear();
  }
  prefix_ = {};
  parting_page_ = 0;
  pool_->count_awaited(-std::exchange(awaited_, 0));
}

}  // namespace cria
