#include "tokenizer/algorithms/nfc.h"

#include <utf8proc.h>

#include <algorithm>
#include <array>
#include <map>
#include <vector>

#include "tokenizer/unicode.h"

namespace cria::tokenizer {
namespace {

using Characters = std::vector<utf8proc_int32_t>;

struct NormalForm {
  utf8proc_option_t options;
  char32_t first_changed;  // any character below this is in the form already
};

// Characters below the first combining mark join nothing before them.
constexpr char32_t kFirstMark = 0x300;

constexpr NormalForm kNfc{utf8proc_option_t(UTF8PROC_STABLE | UTF8PROC_COMPOSE), kFirstMark};
constexpr NormalForm kNfkc{utf8proc_option_t(kNfc.options | UTF8PROC_COMPAT), U'\u00A0'};

// This vowel composes with nothing, but after a Hangul syllable utf8proc takes it for "no final
// consonant" and deletes it. So it always starts a new run.
constexpr char32_t kHangulOYae = 0x11A7;

int combining_class(utf8proc_int32_t character) {
  return utf8proc_get_property(character)->combining_class;
}

void append_decomposed(char32_t character, NormalForm form, Characters& run) {
  std::array<utf8proc_int32_t, 18> parts{};  // Unicode's longest decomposition
  const auto count = utf8proc_decompose_char(static_cast<utf8proc_int32_t>(character), parts.data(),
                                             parts.size(), form.options, nullptr);
  run.insert(run.end(), parts.begin(), parts.begin() + std::min(count, std::ssize(parts)));
}

// A stable sort of each run of marks by class. utf8proc_map would do this too, but in quadratic
// time on a long run of marks.
void order_marks(Characters& run) {
  const auto is_mark = [](utf8proc_int32_t character) { return combining_class(character) != 0; };
  for (auto end = run.begin(); end != run.end();) {
    const auto begin = std::find_if(end, run.end(), is_mark);
    end = std::find_if_not(begin, run.end(), is_mark);
    if (std::ranges::is_sorted(begin, end, {}, combining_class)) continue;

    std::map<int, Characters> by_class;
    for (auto mark = begin; mark != end; ++mark) by_class[combining_class(*mark)].push_back(*mark);
    auto out = begin;
    for (const auto& [mark_class, marks] : by_class) out = std::ranges::copy(marks, out).out;
  }
}

void append_normalized(std::string_view text, NormalForm form, Characters& run,
                       std::string& normalized) {
  run.clear();
  for (size_t offset = 0; offset < text.size();) {
    append_decomposed(next_character(text, offset), form, run);
  }
  order_marks(run);
  run.resize(utf8proc_normalize_utf32(run.data(), std::ssize(run), form.options));
  for (const utf8proc_int32_t character : run) append_utf8(character, normalized);
}

/// The end of the characters from `offset` on that may interact with the one before.
size_t end_of_run(std::string_view text, size_t offset) {
  for (size_t next = offset; next < text.size(); offset = next) {
    const char32_t character = next_character(text, next);
    if (character < kFirstMark || character == kHangulOYae) break;
  }
  return offset;
}

TracedText to_form(NormalForm form, TracedView input) {
  const std::string_view text = input.text;
  Rewriter rewriter(input);
  std::string normalized;
  Characters run;
  for (size_t begin = 0; begin < text.size();) {
    size_t second = begin;
    const char32_t first = next_character(text, second);
    const size_t end = end_of_run(text, second);
    if (first >= form.first_changed || end != second) {
      normalized.clear();
      append_normalized(text.substr(begin, end - begin), form, run, normalized);
      rewriter.replace({begin, end}, normalized);
    }
    begin = end;
  }
  return rewriter.finish();
}

}  // namespace

TracedText to_nfc(TracedView input) { return to_form(kNfc, input); }

TracedText to_nfkc(TracedView input) { return to_form(kNfkc, input); }

}  // namespace cria::tokenizer
