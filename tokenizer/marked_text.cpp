#include "tokenizer/marked_text.h"

#include <algorithm>
#include <stdexcept>
#include <utility>

namespace cria::tokenizer {

std::string marks_of(std::span<const Range> ranges, size_t size) {
  std::string marks(ranges.empty() ? 0 : size, '\0');
  for (const auto [begin, end] : ranges) {
    if (begin > end || end > size) throw std::invalid_argument("a range is outside the text");
    std::fill_n(marks.data() + begin, end - begin, '\1');
  }
  return marks;
}

Rewriter::Rewriter(MarkedView source) : source_(source) {
  result_.text.reserve(source.text.size());
}

void Rewriter::replace(Range stretch, std::string_view replacement) {
  const MarkedView whole = source_.slice(stretch.begin, stretch.end);
  // What stays the same at either end keeps its own marks.
  while (stretch.begin < stretch.end && replacement.starts_with(source_.text[stretch.begin])) {
    ++stretch.begin;
    replacement.remove_prefix(1);
  }
  while (stretch.begin < stretch.end && replacement.ends_with(source_.text[stretch.end - 1])) {
    --stretch.end;
    replacement.remove_suffix(1);
  }
  copy_until(stretch.begin);
  result_.text += replacement;
  if (!source_.marks.empty()) {
    const MarkedView changed = source_.slice(stretch.begin, stretch.end);
    const bool marked = (changed.text.empty() ? whole : changed).has_mark();
    result_.marks.append(replacement.size(), marked ? '\1' : '\0');
  }
  done_ = stretch.end;
}

MarkedText Rewriter::finish() {
  copy_until(source_.text.size());
  return std::move(result_);
}

void Rewriter::copy_until(size_t end) {
  const MarkedView kept = source_.slice(done_, end);
  result_.text += kept.text;
  result_.marks += kept.marks;
}

}  // namespace cria::tokenizer
