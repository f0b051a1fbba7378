#include "tokenizer/algorithms/regex.h"

#include <fmt/format.h>

#include <array>
#include <climits>
#include <new>
#include <string>

#include "engine/base/quote.h"
#include "engine/base/utf8.h"
#include "tokenizer/algorithms/oniguruma.h"
#include "tokenizer/errors.h"

namespace cria::tokenizer {
namespace {

const OnigUChar* bytes_of(std::string_view text) {
  return reinterpret_cast<const OnigUChar*>(text.data());
}

std::string describe(int status, OnigErrorInfo* info) {
  std::array<OnigUChar, ONIG_MAX_ERROR_MESSAGE_LEN> message{};
  Oniguruma::get().onig_error_code_to_str(message.data(), status, info);
  return reinterpret_cast<const char*>(message.data());
}

/// The mutable state of searches in one text. It has limits of its own, whatever the global ones
/// are.
class Search {
 public:
  Search(OnigRegex compiled, std::string_view text) : compiled_(compiled), text_(text) {
    if (!limits_ || !region_) throw std::bad_alloc();
    if (text.size() > INT_MAX / kWorkPerByte) fail("the text is too long");
    // Real patterns backtrack over a run of spaces once or twice, however long it is.
    const auto work = static_cast<unsigned>(10'000'000 + (kWorkPerByte * text.size()));
    library_.onig_set_retry_limit_in_match_of_match_param(limits_.get(), work);
    library_.onig_set_retry_limit_in_search_of_match_param(limits_.get(), work);
    library_.onig_set_match_stack_limit_size_of_match_param(limits_.get(), work / 4);
  }

  bool find(size_t from, Range& match) {
    const OnigUChar* begin = bytes_of(text_);
    const OnigUChar* end = begin + text_.size();
    const int status = library_.onig_search_with_param(
        compiled_, begin, end, begin + from, end, region_.get(), ONIG_OPTION_NONE, limits_.get());
    if (status == ONIG_MISMATCH) return false;
    if (status == ONIGERR_MEMORY) throw std::bad_alloc();
    if (OnigErrorInfo none{}; status < 0) fail(describe(status, &none));
    match = {static_cast<size_t>(region_->beg[0]), static_cast<size_t>(region_->end[0])};
    // \K in a look-behind can do the first, and an escaped byte such as \x80 the second.
    if (match.begin < from) fail("a match starts before the search");
    if (splits_character(match.begin) || splits_character(match.end)) {
      fail("a match splits a character");
    }
    return true;
  }

 private:
  static constexpr size_t kWorkPerByte = 16;

  [[noreturn]] static void fail(const std::string& cause) {
    throw Error(ErrorCode::internal, "the tokenizer's pattern failed: " + cause);
  }

  [[nodiscard]] bool splits_character(size_t offset) const {
    return offset < text_.size() && is_continuation(text_[offset]);
  }

  const Oniguruma& library_ = Oniguruma::get();
  OnigRegex compiled_;
  std::string_view text_;
  std::unique_ptr<OnigMatchParam, void (*)(OnigMatchParam*)> limits_{
      library_.onig_new_match_param(), library_.onig_free_match_param};
  std::unique_ptr<OnigRegion, void (*)(OnigRegion*)> region_{
      library_.onig_region_new(),
      [](OnigRegion* region) { Oniguruma::get().onig_region_free(region, /*free_self=*/1); }};
};

}  // namespace

Regex::Regex(std::string_view pattern) {
  const Oniguruma& library = Oniguruma::get();
  OnigRegex compiled = nullptr;
  OnigErrorInfo info{};
  // The syntax is only read, though the parameter is not const.
  const int status = library.onig_new(
      &compiled, bytes_of(pattern), bytes_of(pattern) + pattern.size(), ONIG_OPTION_NONE,
      library.utf8, const_cast<OnigSyntaxType*>(&library.syntax), &info);
  if (status == ONIGERR_MEMORY) throw std::bad_alloc();
  if (status != ONIG_NORMAL) {
    throw_unsupported(
        fmt::format("the pattern {} ({})", quote(pattern), quote(describe(status, &info))));
  }
  compiled_ = std::shared_ptr<OnigRegexType>(compiled, library.onig_free);
}

Regex Regex::literal(std::string_view text) {
  std::string pattern;
  for (size_t offset = 0; offset < text.size();) {
    pattern += fmt::format("\\x{{{:x}}}", static_cast<uint32_t>(next_character(text, offset)));
  }
  return Regex(pattern);
}

std::vector<Range> Regex::find_all(std::string_view text) const {
  Search search(static_cast<OnigRegex>(compiled_.get()), text);
  std::vector<Range> matches;
  Range match{};
  for (size_t from = 0; search.find(from, match);) {
    const bool empty = match.begin == match.end;
    if (!empty || matches.empty() || matches.back().end != match.end) matches.push_back(match);
    from = match.end;
    if (from == text.size()) break;
    if (empty) next_character(text, from);
  }
  return matches;
}

}  // namespace cria::tokenizer
