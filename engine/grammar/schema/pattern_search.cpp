#include "engine/grammar/schema/pattern_search.h"

#include <array>
#include <climits>
#include <locale>
#include <string>

#include "engine/grammar/syntax/scanner.h"
#include "tokenizer/algorithms/oniguruma.h"

namespace cria::grammar {
namespace {

constexpr size_t kMaxPatternBytes = 8 << 10;
constexpr unsigned kMaxStackEntries = 300'000;  // about 16 MiB
constexpr const char* kWordMembers = R"(\p{L}\p{N}_)";

/// Rewrites a pattern for Oniguruma, which reads `^`, `\w`, `[a&&b]` and `a{2}?` in its own way.
/// It also puts a callout, `(?{_})`, before each atom and in each group. Oniguruma's own limit
/// counts only backtracking, and `a*b` can take quadratic time without any.
class Respeller final : Scanner {
 public:
  using Scanner::Scanner;

  std::string respell() {
    std::string spelled;
    for (int depth = 0; !rest().empty();) {
      if (const std::optional<Count> count = take_count()) {
        take("?");  // a lazy repeat matches the same texts
        spelled += count->max == kUnbounded ? fmt::format("{{{},}}", count->min)
                                            : fmt::format("{{{},{}}}", count->min, count->max);
      } else if (take("(")) {
        if (++depth > kMaxGroupDepth) fail("groups nest too deep");
        spelled += read_group_start() + "(?{_})(?:)";  // a lone callout cannot be repeated
      } else if (take(")")) {
        --depth;
        spelled += ')';
      } else if (take("|")) {
        spelled += "|(?{_})";
      } else {
        spelled += "(?:(?{_})" + read_atom() + ")";
      }
    }
    return spelled;
  }

  /// Roughly those that compiling takes. Unicode's classes have hundreds of ranges each.
  [[nodiscard]] size_t operations() const { return 100 * text_.size() + 5000 * named_classes_; }

 private:
  [[noreturn]] void fail(std::string_view problem) const override { refuse("{}", problem); }

  std::string read_group_start() {
    if (take("?=")) return "(?=";
    if (take("?!")) return "(?!";
    if (take("?<=")) return "(?<=";
    if (take("?<!")) return "(?<!";
    if (take("?<") || take("?P<")) {
      while (!take(">")) take_character("a group's name");
    } else if (!take("?:") && sees("?")) {
      fail("the group is of an unknown kind");
    }
    return "(?:";
  }

  std::string read_atom() {
    if (take("^") || take("\\A")) return "\\A";
    if (take("$") || take("\\Z")) return "\\Z";
    if (take("\\z")) return "\\z";
    if (take(".")) return ".";
    if (take("\\b")) return boundary("(?<={0})(?!{0})|(?<!{0})(?={0})");
    if (take("\\B")) return boundary("(?<={0})(?={0})|(?<!{0})(?!{0})");
    if (!take("[")) return read_member();
    std::string members = take("^") ? "[^" : "[";
    do {
      const std::string member = read_member();
      members += member;
      if (member[0] != '[' && !sees("-]") && take("-")) members += '-' + read_member();
    } while (!take("]"));
    return members + ']';
  }

  /// `sides` says what stands before and after, with "{0}" for a character of a word.
  std::string boundary(fmt::format_string<std::string> sides) {
    named_classes_ += 4;
    return fmt::format(sides, fmt::format("[{}]", kWordMembers));
  }

  /// One character as its number, or a class such as `\d` in brackets.
  std::string read_member() {
    const auto number = [](uint32_t character) { return fmt::format("\\x{{{:x}}}", character); };
    if (!take("\\")) return number(take_character("a class"));
    if (take("x")) return number(take_hex(2));
    if (take("u")) return number(take_hex(4));
    if (take("U")) return number(take_hex(8));
    if (take("p{")) return read_property("");
    if (take("P{")) return read_property("^");
    const char32_t escaped = take_character("an escape");
    const char name = escaped < 0x80 ? static_cast<char>(escaped) : '-';
    if (const size_t i = std::string_view("dswDSW").find(name); i != std::string_view::npos) {
      constexpr std::array kMembers{R"(\p{Nd})", R"(\p{Z}\t-\r\x{85}\x{180e})", kWordMembers};
      ++named_classes_;
      return fmt::format("[{}{}]", i >= 3 ? "^" : "", kMembers[i % 3]);
    }
    if (const size_t i = std::string_view("btnvfr").find(name); i != std::string_view::npos) {
      return number('\b' + i);
    }
    if (std::isalnum(name, std::locale::classic())) fail("the escape is unknown");
    return number(escaped);
  }

  /// The rest of such as `\p{L}` or `\p{Script=Greek}`, as a class in brackets.
  std::string read_property(std::string_view negation) {
    for (const char* kind : {"General_Category=", "gc=", "Script=", "sc="}) take(kind);
    std::string name;
    while (!take("}")) {
      const char32_t letter = take_character("a property");
      if (letter != '_' && ((letter | 0x20) < 'a' || (letter | 0x20) > 'z'))
        fail("the property is unknown");
      name += static_cast<char>(letter);
    }
    ++named_classes_;
    return fmt::format(R"([{}\p{{{}}}])", negation, name);
  }

  size_t named_classes_ = 0;
};

const OnigUChar* bytes_of(std::string_view text) {
  return reinterpret_cast<const OnigUChar*>(text.data());
}

OnigSyntaxType with_callouts(OnigSyntaxType syntax) {
  syntax.op2 |= ONIG_SYN_OP2_QMARK_BRACE_CALLOUT_CONTENTS;
  return syntax;
}

int charge_one_operation(OnigCalloutArgs*, void* operations_left) {
  return --*static_cast<int64_t*>(operations_left) < 0 ? ONIG_ABORT : ONIG_CALLOUT_SUCCESS;
}

}  // namespace

PatternSearch::PatternSearch(std::string_view pattern, Rules& rules) {
  if (pattern.size() > kMaxPatternBytes) return;
  Respeller respeller(pattern);
  std::string spelled;
  try {
    spelled = respeller.respell();
  } catch (const Error&) {
    return;
  }
  rules.spend(respeller.operations());
  // Each search clears some memory for every callout.
  operations_per_search_ = 8 + std::ssize(pattern) / 4;
  const tokenizer::Oniguruma& library = tokenizer::Oniguruma::get();
  // The compiled pattern keeps a pointer to its syntax.
  static OnigSyntaxType syntax = with_callouts(library.syntax);
  OnigRegex compiled = nullptr;
  if (library.onig_new(&compiled, bytes_of(spelled), bytes_of(spelled) + spelled.size(),
                       ONIG_OPTION_NONE, library.utf8, &syntax, nullptr) == ONIG_NORMAL) {
    compiled_ = std::shared_ptr<OnigRegexType>(compiled, library.onig_free);
  }
}

std::optional<bool> PatternSearch::is_found_in(std::string_view text,
                                               int64_t& operations_left) const {
  const tokenizer::Oniguruma& library = tokenizer::Oniguruma::get();
  const std::unique_ptr<OnigMatchParam, void (*)(OnigMatchParam*)> limits(
      library.onig_new_match_param(), library.onig_free_match_param);
  operations_left -= operations_per_search_;
  if (!compiled_ || !limits || operations_left < 0) return std::nullopt;
  // The defaults are global, and the host program may have changed them.
  library.onig_set_retry_limit_in_match_of_match_param(limits.get(), ULONG_MAX);
  library.onig_set_retry_limit_in_search_of_match_param(limits.get(), ULONG_MAX);
  library.onig_set_match_stack_limit_size_of_match_param(limits.get(), kMaxStackEntries);
  library.onig_set_progress_callout_of_match_param(limits.get(), charge_one_operation);
  library.onig_set_callout_user_data_of_match_param(limits.get(), &operations_left);
  const OnigUChar* begin = bytes_of(text);
  const OnigUChar* end = begin + text.size();
  const int result =
      library.onig_search_with_param(static_cast<OnigRegex>(compiled_.get()), begin, end, begin,
                                     end, nullptr, ONIG_OPTION_NONE, limits.get());
  if (result < 0 && result != ONIG_MISMATCH) return std::nullopt;
  return result >= 0;
}

}  // namespace cria::grammar
