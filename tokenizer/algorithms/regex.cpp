#include "tokenizer/algorithms/regex.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <fmt/format.h>
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <new>

#include "engine/base/quote.h"
#include "tokenizer/algorithms/oniguruma.h"
#include "tokenizer/errors.h"
#include "tokenizer/unicode.h"

namespace cria::tokenizer {
namespace {

template <typename T>
using Owned = std::unique_ptr<T, void (*)(T*)>;

template <typename T>
Owned<T> own(T* object, void (*release)(T*)) {
  if (object == nullptr) throw std::bad_alloc();
  return {object, release};
}

std::string describe(int error) {
  std::array<PCRE2_UCHAR, 256> message{};
  pcre2_get_error_message(error, message.data(), message.size());
  return reinterpret_cast<const char*>(message.data());
}

/// The mutable state of searches in one text.
class Search {
 public:
  Search(const pcre2_code* code, std::string_view text) : code_(code), text_(text) {
    // Real patterns backtrack over a run of spaces once or twice, however long it is.
    const uint64_t steps = 10'000'000 + (16 * uint64_t{text.size()});
    pcre2_set_match_limit(context_.get(), std::min<uint64_t>(steps, UINT32_MAX));
  }

  bool find(size_t from, Regex::Match& match) {
    int result = run(from);
    if (result == PCRE2_ERROR_JIT_STACKLIMIT && !stack_) {
      // A repeated group takes stack for every turn. Pages are only reserved until they are used.
      const size_t bytes = (1 << 20) + (256 * text_.size());
      stack_ = own(pcre2_jit_stack_create(1 << 16, bytes, nullptr), pcre2_jit_stack_free);
      pcre2_jit_stack_assign(context_.get(), nullptr, stack_.get());
      result = run(from);
    }
    if (result == PCRE2_ERROR_NOMATCH) return false;
    if (result < 0)
      throw Error(ErrorCode::internal, "the tokenizer's pattern failed: " + describe(result));
    const PCRE2_SIZE* offsets = pcre2_get_ovector_pointer(data_.get());
    match = {offsets[0], offsets[1]};
    return true;
  }

 private:
  int run(size_t from) {
    // Checking the text again on every call would take quadratic time.
    return pcre2_match(code_, reinterpret_cast<PCRE2_SPTR>(text_.data()), text_.size(), from,
                       PCRE2_NO_UTF_CHECK, data_.get(), context_.get());
  }

  const pcre2_code* code_;
  std::string_view text_;
  Owned<pcre2_match_data> data_ = own(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  Owned<pcre2_match_context> context_ =
      own(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  Owned<pcre2_jit_stack> stack_{nullptr, pcre2_jit_stack_free};
};

}  // namespace

struct Regex::Code {
  Owned<pcre2_code> pcre2;
};

Regex::Regex(std::string_view pattern) {
  const std::string translated = oniguruma_to_pcre2(pattern);
  int error = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code =
      pcre2_compile(reinterpret_cast<PCRE2_SPTR>(translated.data()), translated.size(),
                    PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &error, &offset, nullptr);
  if (code == nullptr) {
    throw_unsupported(fmt::format("the pattern {} ({})", quote(pattern), describe(error)));
  }
  code_ = std::make_shared<const Code>(Code{own(code, pcre2_code_free)});
  // Where executable memory is forbidden this fails, and pcre2_match interprets the pattern.
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
}

Regex Regex::literal(std::string_view text) {
  std::string pattern;
  for (size_t offset = 0; offset < text.size();) {
    pattern += fmt::format("\\x{{{:x}}}", static_cast<uint32_t>(next_character(text, offset)));
  }
  return Regex(pattern);
}

std::vector<Regex::Match> Regex::find_all(std::string_view text) const {
  Search search(code_->pcre2.get(), text);
  std::vector<Match> matches;
  Match match{};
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
