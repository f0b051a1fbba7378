#include "tokenizer/algorithms/oniguruma.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <vector>

#include "engine/base/quote.h"
#include "tokenizer/errors.h"
#include "tokenizer/unicode.h"

namespace cria::tokenizer {
namespace {

constexpr std::string_view kDigits = "0123456789";
constexpr auto kSharedGroupOpenings =
    std::to_array<std::string_view>({"(?:", "(?i:", "(?=", "(?!", "(?<=", "(?<!", "(?>"});
// Ignoring case, Oniguruma alone matches these to "ß" and to ligatures.
constexpr auto kFoldedPairs = std::to_array<std::string_view>({"ss", "st", "ff", "fi", "fl"});

bool is_one_of(char c, std::string_view set) { return set.find(c) != std::string_view::npos; }

bool is_alphanumeric(char c) {
  return is_one_of(c, kDigits) || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

class Translator {
 public:
  explicit Translator(std::string_view pattern) : rest_(pattern) {}

  std::string run() && {
    // In Oniguruma an option that stands alone swallows the alternatives after it, which only
    // makes no difference at the very start.
    if (rest_.starts_with("(?i)")) {
      caseless_.back() = true;
      copy(4);
    }
    while (!rest_.empty()) {
      if (caseless_.back()) require_simple_case();
      if (rest_[0] == '\\') {
        escape();
      } else if (in_class_) {
        class_member();
      } else if (rest_[0] == '[') {
        open_class();
      } else if (rest_[0] == '(') {
        open_group();
      } else if (rest_[0] == ')') {
        close_group();
      } else if (rest_[0] == '{') {
        interval();
      } else {
        copy(1);
      }
    }
    return std::move(out_);
  }

 private:
  void replace(size_t size, std::string_view with) {
    out_ += with;
    rest_.remove_prefix(std::min(size, rest_.size()));
  }

  void copy(size_t size) { replace(size, rest_.substr(0, size)); }

  [[noreturn]] void refuse(size_t size, const std::string& where = "") const {
    while (size < rest_.size() && is_continuation(rest_[size])) ++size;
    throw_unsupported(quote(rest_.substr(0, size)) + where + " in a Split pattern");
  }

  void escape() {
    if (rest_.size() < 2) refuse(1);
    const char letter = rest_[1];
    if (letter == 's' || letter == 'S') {
      // PCRE2's own \s also takes U+180E, which stopped being a space in Unicode 6.3.
      replace(2, letter == 's' ? "\\p{White_Space}" : "\\P{White_Space}");
    } else if (letter == 'p' || letter == 'P') {
      property();
    } else if (letter == 'u') {
      if (rest_.size() < 6) refuse(6);
      replace(6, fmt::format("\\x{{{}}}", rest_.substr(2, 4)));
    } else if (letter == 'v') {
      replace(2, "\\x{b}");  // any vertical space to PCRE2
    } else if (letter == 'x') {
      // Without braces, Oniguruma reads a byte and PCRE2 a character; they agree on ASCII.
      if (rest_.size() < 3 || !is_one_of(rest_[2], "{01234567")) refuse(4);
      copy(rest_[2] == '{' ? braced_size() : 2);
    } else if (is_alphanumeric(letter) && !is_one_of(letter, "dDtnrfaeAzZ")) {
      refuse(2);
    } else {
      copy(2);
    }
  }

  /// The size of the escape ahead, such as \p{Lu}.
  [[nodiscard]] size_t braced_size() const {
    const size_t close = rest_.find('}');
    if (close == std::string_view::npos || rest_[2] != '{') refuse(3);
    return close + 1;
  }

  void property() {
    const size_t size = braced_size();
    std::string_view name = rest_.substr(3, size - 4);
    bool negated = rest_[1] == 'P';
    if (name.starts_with('^')) {
      negated = !negated;
      name.remove_prefix(1);
    }
    // To PCRE2 a bare script name includes characters that the script only shares, such as "。" for
    // Han. Long names that are not scripts then fail to compile, which reports them.
    const bool is_category = name.size() <= 2;
    replace(size, fmt::format("\\{}{{{}{}}}", negated ? 'P' : 'p', is_category ? "" : "sc:", name));
  }

  void open_class() {
    in_class_ = true;
    copy(rest_.starts_with("[^") ? 2 : 1);
    if (rest_.starts_with(']')) copy(1);
  }

  void class_member() {
    // Nested classes and intersections are plain characters to PCRE2.
    if (rest_[0] == '[' || rest_.starts_with("&&")) refuse(2);
    in_class_ = rest_[0] != ']';
    copy(1);
  }

  void open_group() {
    caseless_.push_back(caseless_.back() || rest_.starts_with("(?i:"));
    if (!rest_.starts_with("(?") && !rest_.starts_with("(*")) return copy(1);
    for (const std::string_view opening : kSharedGroupOpenings) {
      if (rest_.starts_with(opening)) return copy(opening.size());
    }
    refuse(4);
  }

  void close_group() {
    if (caseless_.size() > 1) caseless_.pop_back();
    copy(1);
  }

  // The engines fold case alike only for single ASCII letters.
  void require_simple_case() const {
    const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c; };
    const std::string_view two = rest_.substr(0, 2);
    const bool folded_pair = std::ranges::any_of(kFoldedPairs, [&](std::string_view pair) {
      return std::ranges::equal(two, pair, {}, lower);
    });
    const bool beyond_ascii = static_cast<unsigned char>(two[0]) >= 0x80 ||
                              (two[0] == '\\' && is_one_of(two.back(), "pPux"));
    if (beyond_ascii || (folded_pair && !in_class_)) refuse(2, " under (?i)");
  }

  void interval() {
    const size_t close = rest_.find_first_not_of("0123456789,", 1);
    if (close == std::string_view::npos || rest_[close] != '}') return copy(1);
    const std::string_view bounds = rest_.substr(1, close - 1);
    if (bounds.find_first_of(kDigits) == std::string_view::npos) return replace(1, "\\{");

    // Oniguruma repeats the repetition where PCRE2 makes it possessive ({n,m}+) or lazy ({n}?).
    const std::string_view after = rest_.substr(close + 1);
    const bool exact = bounds.find(',') == std::string_view::npos;
    if (after.starts_with('+') || (exact && after.starts_with('?'))) refuse(close + 2);
    replace(close + 1, fmt::format("{{{}{}}}", bounds.starts_with(',') ? "0" : "", bounds));
  }

  std::string_view rest_;
  std::string out_;
  bool in_class_ = false;
  std::vector<bool> caseless_{false};  // for the whole pattern, then each open group
};

}  // namespace

std::string oniguruma_to_pcre2(std::string_view pattern) { return Translator(pattern).run(); }

}  // namespace cria::tokenizer
