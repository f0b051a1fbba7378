#pragma once

#include <span>
#include <utility>
#include <vector>

#include "engine/cache/page_table.h"

namespace cria {

/// The page tables of a beam search's beams, all of one length. A beam shares its parent's pages,
/// and copies the last only when it writes there and a sibling needs it too.
class BeamPages {
 public:
  /// True before `start` and after `clear`.
  [[nodiscard]] bool empty() const { return tables_.empty(); }

  /// Gives `count` beams the pages of their prompt.
  void start(PageTable prompt, int count) {
    tables_.assign(count - 1, prompt);
    tables_.push_back(std::move(prompt));
    younger_siblings_ = count - 1;
  }

  /// Makes beam i a continuation of the present beam `parents[i]`.
  void branch(std::span<const int> parents) {
    std::vector<PageTable> children;
    std::vector<bool> has_child(tables_.size());
    younger_siblings_ = 0;
    for (const int parent : parents) {
      children.push_back(tables_[parent]);
      younger_siblings_ += has_child[parent] ? 1 : 0;
      has_child[parent] = true;
    }
    tables_.swap(children);
  }

  /// The free pages that it takes to go from `cached` tokens to `end`, in so many cache groups.
  [[nodiscard]] int missing(int cached, int end, int groups) const {
    const int copies = cached % kPageTokens != 0 && end > cached ? younger_siblings_ : 0;
    return copies * groups + static_cast<int>(tables_.size()) * tables_.front().missing(end);
  }

  void slide(int confirmed, int prompt_length) {
    for (PageTable& table : tables_) table.slide(confirmed, prompt_length);
  }

  /// Takes those pages, and adds the copies that have to come before the writing.
  void grow(int cached, int end, std::vector<PageCopy>& copies) {
    for (PageTable& table : tables_) {
      if (cached % kPageTokens != 0) table.unshare_last(copies);
      table.grow(end);
    }
    younger_siblings_ = 0;
  }

  [[nodiscard]] const PageTable& of(int beam) const { return tables_[beam]; }

  /// Only the prompt's pages can be there, and every beam has those.
  void remove_from_prefix_cache() {
    if (!empty()) tables_.front().remove_from_prefix_cache();
  }

  void clear() { tables_.clear(); }

 private:
  std::vector<PageTable> tables_;
  int younger_siblings_ = 0;  // beams whose last page an earlier beam holds too
};

}  // namespace cria
