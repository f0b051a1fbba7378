#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/chat/jinja/limits.h"
#include "tokenizer/tokenizer.h"

namespace cria::chat {

using tokenizer::Range;

/// Who wrote some text: the checkpoint, through its template, or whoever sent the request. Values
/// from `first_part` up are the caller's too, and each stands for one part of one message.
enum class Author : uint32_t {
  checkpoint,
  caller,
  quoted,  ///< The caller's, and not to be trusted even inside a message that is.
  first_part,
};

struct Passage : Range {
  Author author;
};

/// Valid UTF-8 that remembers which of its bytes the caller wrote, however a template cuts and
/// joins it. The tokenizer then keeps those bytes from becoming special tokens.
class Text {
 public:
  Text() = default;
  explicit Text(std::string_view bytes, Author author = Author::checkpoint) {
    append(bytes, author);
  }

  [[nodiscard]] std::string_view view() const { return bytes_; }
  [[nodiscard]] size_t size() const { return bytes_.size(); }
  /// Sorted, and none is empty. Two touch only if their authors differ.
  [[nodiscard]] const std::vector<Passage>& callers_ranges() const { return ranges_; }
  [[nodiscard]] size_t footprint() const { return size() + ranges_.size() * sizeof(Passage); }

  [[nodiscard]] Author author_at(size_t offset) const {
    const auto range = first_ending_after(offset);
    return range != ranges_.end() && range->begin <= offset ? range->author : Author::checkpoint;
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
    if (author != Author::checkpoint) mark(size(), size() + bytes.size(), author);
    bytes_ += bytes;
  }

  void append(const Text& other) { append(other, 0, other.size()); }

  void append(const Text& other, size_t begin, size_t end) {
    const size_t start = size();
    append(other.view().substr(begin, end - begin));
    for (auto range = other.first_ending_after(begin);
         range != other.ranges_.end() && range->begin < end; ++range) {
      mark(start + std::max(range->begin, begin) - begin, start + std::min(range->end, end) - begin,
           range->author);
    }
  }

 private:
  [[nodiscard]] std::vector<Passage>::const_iterator first_ending_after(size_t offset) const {
    return std::partition_point(ranges_.begin(), ranges_.end(),
                                [&](const Range& range) { return range.end <= offset; });
  }

  void mark(size_t begin, size_t end, Author author) {
    if (begin == end) return;
    if (ranges_.empty() || ranges_.back().end != begin || ranges_.back().author != author) {
      ranges_.push_back({{begin, end}, author});
    }
    ranges_.back().end = end;
  }

  std::string bytes_;
  std::vector<Passage> ranges_;
};

}  // namespace cria::chat
