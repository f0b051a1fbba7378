#pragma once

#include <charconv>
#include <optional>
#include <string_view>

#include "engine/base/utf8.h"
#include "engine/grammar/automata/rules.h"

namespace cria::grammar {

/// What reading a regex and reading GBNF have in common. The text is valid UTF-8.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : text_(text) {}
  virtual ~Scanner() = default;

 protected:
  struct Count {
    int min;
    int max;
  };

  /// Refuses the text, saying where in it the scanner is.
  [[noreturn]] virtual void fail(std::string_view problem) const = 0;

  [[nodiscard]] std::string_view rest() const { return text_.substr(at_); }
  [[nodiscard]] bool sees(std::string_view prefix) const { return rest().starts_with(prefix); }

  bool take(std::string_view prefix) {
    if (!sees(prefix)) return false;
    at_ += prefix.size();
    return true;
  }

  /// If the text has ended, the failure says that `unclosed`, such as "a string", is unfinished.
  char32_t take_character(std::string_view unclosed) {
    if (rest().empty()) fail(fmt::format("{} is unfinished", unclosed));
    return next_character(text_, at_);
  }

  char32_t take_hex(size_t digits) {
    uint32_t value = 0;
    const std::string_view hex = rest().substr(0, digits);
    const char* end = std::from_chars(hex.data(), hex.data() + hex.size(), value, 16).ptr;
    if (end - hex.data() != static_cast<ptrdiff_t>(digits)) {
      fail(fmt::format("the escape needs {} hexadecimal digits", digits));
    }
    if (value > kLastCharacter || (value >= 0xD800 && value <= 0xDFFF)) {
      fail("the escape is a surrogate or is beyond Unicode");
    }
    at_ += digits;
    return value;
  }

  /// `*`, `+`, `?` or bounds in braces, which may hold any of `blanks`.
  std::optional<Count> take_count(std::string_view blanks = "") {
    if (take("*")) return Count{0, kUnbounded};
    if (take("+")) return Count{1, kUnbounded};
    if (take("?")) return Count{0, 1};
    const size_t start = at_;
    if (!take("{")) return std::nullopt;
    const std::optional<int> min = take_number(blanks);
    const std::optional<int> max = take(",") ? take_number(blanks) : min;
    if (!take("}") || (!min && !max)) {
      at_ = start;
      return std::nullopt;
    }
    const Count count{min.value_or(0), max.value_or(kUnbounded)};
    if (count.min > count.max) fail("a repeat's minimum is above its maximum");
    return count;
  }

  void skip_any_of(std::string_view bytes) {
    at_ = std::min(text_.find_first_not_of(bytes, at_), text_.size());
  }

  std::string_view text_;
  size_t at_ = 0;

 private:
  std::optional<int> take_number(std::string_view blanks) {
    std::optional<int> number;
    for (skip_any_of(blanks); !rest().empty() && rest()[0] >= '0' && rest()[0] <= '9'; ++at_) {
      number = number.value_or(0) * 10 + (rest()[0] - '0');
      if (*number > kMaxCount) fail(fmt::format("a repeat count is above {}", kMaxCount));
    }
    skip_any_of(blanks);
    return number;
  }
};

}  // namespace cria::grammar
