#include "tokenizer/algorithms/marked_text.h"

#include <algorithm>
#include <utility>

#include "cria/error.h"

namespace cria::tokenizer {

std::string marks_of(std::span<const Range> plain, std::span<const Range> trusted, size_t size) {
  std::string marks(plain.empty() && trusted.empty() ? 0 : size, static_cast<char>(Mark::none));
  for (const auto& [ranges, mark] : {std::pair{trusted, Mark::trusted}, {plain, Mark::plain}}) {
    for (const auto [begin, end] : ranges) {
      if (begin > end || end > size)
        throw Error(ErrorCode::invalid_request, "a range is outside the text");
      std::fill_n(marks.data() + begin, end - begin, static_cast<char>(mark));
    }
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
    const Mark mark = (changed.text.empty() ? whole : changed).strictest();
    result_.marks.append(replacement.size(), static_cast<char>(mark));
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
