#include "tokenizer/algorithms/traced_text.h"

#include <algorithm>
#include <utility>

#include "cria/error.h"

namespace cria::tokenizer {

std::string origins_of(std::span<const Range> plain, std::span<const Range> trusted, size_t size) {
  std::string origins(plain.empty() && trusted.empty() ? 0 : size,
                      static_cast<char>(Origin::prompt));
  for (const auto& [ranges, origin] :
       {std::pair{trusted, Origin::trusted}, {plain, Origin::plain}}) {
    for (const auto [begin, end] : ranges) {
      if (begin > end || end > size)
        throw Error(ErrorCode::invalid_request, "a range is outside the text");
      std::fill_n(origins.data() + begin, end - begin, static_cast<char>(origin));
    }
  }
  return origins;
}

Rewriter::Rewriter(TracedView source) : source_(source) {
  result_.text.reserve(source.text.size());
}

void Rewriter::replace(Range range, std::string_view replacement) {
  const TracedView whole = source_.slice(range.begin, range.end);
  // What stays the same at either end keeps its own origins.
  while (range.begin < range.end && replacement.starts_with(source_.text[range.begin])) {
    ++range.begin;
    replacement.remove_prefix(1);
  }
  while (range.begin < range.end && replacement.ends_with(source_.text[range.end - 1])) {
    --range.end;
    replacement.remove_suffix(1);
  }
  copy_until(range.begin);
  result_.text += replacement;
  if (!source_.origins.empty()) {
    const TracedView changed = source_.slice(range.begin, range.end);
    const Origin origin = (changed.text.empty() ? whole : changed).strictest();
    result_.origins.append(replacement.size(), static_cast<char>(origin));
  }
  done_ = range.end;
}

TracedText Rewriter::finish() {
  copy_until(source_.text.size());
  return std::move(result_);
}

void Rewriter::copy_until(size_t end) {
  const TracedView kept = source_.slice(done_, end);
  result_.text += kept.text;
  result_.origins += kept.origins;
}

}  // namespace cria::tokenizer
