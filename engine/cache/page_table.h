#pragma once

#include <boost/container/small_vector.hpp>

#include <cstdint>
#include <functional>
#include <span>
#include <vector>

#include "engine/backend/capacity.h"
#include "engine/backend/step.h"
#include "engine/cache/page_pool.h"

namespace cria {

/// The pages of one sequence, in every cache group. The first group's hold their tokens' ids as
/// well as keys and values, so the history that the sampler reads is shared, forked and cut back
/// with them. A copy of a table shares all of its pages, but part-filled ones must be unshared
/// before they are written.
class PageTable {
 public:
  /// A sequence's tokens, by which the prefix cache knows its pages.
  struct Text {
    const CacheSalt& salt;
    std::function<int32_t(int position)> token_at;
  };

  /// Both must outlive it.
  PageTable(PagePool& pool, const Capacity& capacity);
  PageTable(const PageTable& other);
  /// `other` can then only be assigned to, cleared or destroyed.
  PageTable(PageTable&& other) noexcept { swap(other); }
  PageTable& operator=(PageTable other) noexcept {
    swap(other);
    return *this;
  }
  ~PageTable() { clear(); }

  /// Those of the first group, which keeps every token.
  [[nodiscard]] std::span<const int32_t> pages() const { return groups_.front().pages; }

  /// How many more pages it holds, at most, on the way to this many tokens.
  [[nodiscard]] int missing(int tokens) const;

  /// By a step's tokens at most since the last `slide`. The pool must have `missing(tokens)` free.
  void grow(int tokens);

  /// Frees the pages behind each window. The sequence will never be cut back to under `confirmed`
  /// tokens. Those that another request would need to carry on from its prompt are kept longest.
  void slide(int confirmed, int prompt_length);

  /// Starts a span of the step in these pages. Returns where the first group's start.
  int32_t add_span(Step& step, int position, int token_count) const;

  /// Makes this empty table share the full pages of `parent`'s first `tokens`. False, with nothing
  /// done, if `parent` has slid past some that it takes to carry on from there.
  bool fork(const PageTable& parent, int tokens);
  /// After that, takes free pages for the rest of those tokens, which the next step has to copy.
  void copy_rest(const PageTable& parent, int tokens, std::vector<PageCopy>& copies);

  /// Before part-filled last pages are written: swaps any that are shared for free ones, which the
  /// step has to copy.
  void unshare_last(std::vector<PageCopy>& copies);

  /// Starts this empty table with the longest cached prefix, of up to `most` tokens, from which
  /// every group can carry on. Returns its length.
  int reuse_prefix(int most, const Text& text);

  /// Whether `add_to_prefix_cache` has anything to do.
  [[nodiscard]] bool has_new_page(int tokens) const { return prefix_.pages < tokens / kPageTokens; }
  /// Lets other sequences with this salt reuse the full pages among the first `tokens`.
  void add_to_prefix_cache(int tokens, const Text& text);
  void remove_from_prefix_cache();

  void clear();

 private:
  struct Group {
    int window = 0;
    int first = 0;  ///< The index of `pages[0]` in the sequence.
    std::vector<int32_t> pages;

    [[nodiscard]] int end() const { return first + static_cast<int>(pages.size()); }
    [[nodiscard]] bool holds(int index) const { return index >= first && index < end(); }
    [[nodiscard]] int32_t at(int index) const { return pages[index - first]; }
    /// The first page that it takes to carry on from this position.
    [[nodiscard]] int first_needed(int position) const {
      return oldest_key(position, window) / kPageTokens;
    }
  };

  /// The pages that were taken from the prefix cache, or added to it.
  struct Prefix {
    int pages = 0;
    uint64_t id = PageKey::kEmptyPrefix;
  };

  void swap(PageTable& other) noexcept;
  [[nodiscard]] static PageKey key_after(const Prefix& prefix, const Text& text);

  PagePool* pool_ = nullptr;
  const Capacity* capacity_ = nullptr;
  boost::container::small_vector<Group, 1> groups_;
  Prefix prefix_;
  int parting_page_ = 0;  // where its tokens left all those that the first group had cached
  int awaited_ = 0;       // pages behind its windows that it left for another request
};

}  // namespace cria
