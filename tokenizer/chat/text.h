#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/chat/limits.h"
#include "tokenizer/tokenizer.h"

namespace cria::chat {

using tokenizer::Range;

enum class Author { checkpoint, caller };

/// Valid UTF-8 that remembers which of its bytes the caller wrote, however a template cuts and
/// joins it. Only the other bytes may become special tokens.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, Author author = Author::checkpoint) {
    append(bytes, author);
  }

  [[nodiscard]] std::string_view view() const { return bytes_; }
  [[nodiscard]] size_t size() const { return bytes_.size(); }
  /// Sorted, and neither empty nor touching.
  [[nodiscard]] const std::vector<Range>& callers_ranges() const { return ranges_; }
  [[nodiscard]] size_t footprint() const { return size() + ranges_.size() * sizeof(Range); }

  [[nodiscard]] Author author_at(size_t offset) const {
    const auto range = first_ending_after(offset);
    return range != ranges_.end() && range->begin <= offset ? Author::caller : Author::checkpoint;
  }

  [[nodiscard]] Text slice(size_t begin, size_t end) const {
    Text part;
    part.append(*this, begin, end);
    return part;
  }

  void append(std::string_view bytes, Author author = Author::checkpoint) {
    if (bytes.size() > kMaxTextBytes - size()) {
      fail("a text is longer than {} MiB", kMaxTextBytes >> 20);
    }
    if (author == Author::caller) mark(size(), size() + bytes.size());
    bytes_ += bytes;
  }

  void append(const Text& other) { append(other, 0, other.size()); }

  void append(const Text& other, size_t begin, size_t end) {
    const size_t start = size();
    append(other.view().substr(begin, end - begin));
    for (auto range = other.first_ending_after(begin);
         range != other.ranges_.end() && range->begin < end; ++range) {
      mark(start + std::max(range->begin, begin) - begin,
           start + std::min(range->end, end) - begin);
    }
  }

 private:
  [[nodiscard]] std::vector<Range>::const_iterator first_ending_after(size_t offset) const {
    return std::partition_point(ranges_.begin(), ranges_.end(),
                                [&](const Range& range) { return range.end <= offset; });
  }

  void mark(size_t begin, size_t end) {
    if (begin == end) return;
    if (ranges_.empty() || ranges_.back().end != begin) ranges_.push_back({begin, end});
    ranges_.back().end = end;
  }

  std::string bytes_;
  std::vector<Range> ranges_;
};

}  // namespace cria::chat
