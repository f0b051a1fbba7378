#include "engine/grammar/syntax/regex.h"

#include <algorithm>

#include "engine/base/quote.h"
#include "engine/grammar/syntax/character_class.h"
#include "engine/grammar/syntax/json_spelling.h"
#include "engine/grammar/syntax/scanner.h"

namespace cria::grammar {
namespace {

int saturate(int64_t length) { return static_cast<int>(std::min<int64_t>(length, kUnbounded)); }

class RegexReader final : Scanner {
 public:
  RegexReader(Rules& rules, std::string_view text, RegexUse use)
      : Scanner(text), rules_(rules), use_(use) {}

  Regex read() {
    const Piece whole = read_choice({.is_outermost = true, .is_at_start = true});
    if (!rest().empty()) fail("a \")\" closes nothing");
    return whole;
  }

 private:
  struct Piece : Regex {
    // Whether some alternative has the anchor `^`, or `$`.
    bool has_start = false;
    bool has_end = false;
    bool has_open_end = false;  // any text may follow, which `expression` does not say yet
  };

  struct Place {
    bool is_outermost = false;  // of the regex or of a lookahead
    bool is_at_start = false;
    bool is_in_lookahead = false;
    int depth = 0;
  };

  [[noreturn]] void fail(std::string_view problem) const override {
    refuse("{} (at byte {})", problem, at_);
  }

  [[noreturn]] void fail_unsupported(std::string_view feature) const {
    fail(fmt::format("{} is not supported", feature));
  }

  Piece one_of(const Characters& characters) {
    const bool is_json = use_ == RegexUse::json_pattern;
    return {{is_json ? spell_character(rules_, characters) : rules_.characters(characters), 1, 1}};
  }

  Expression any_text() { return rules_.repeat(one_of(complement({})).expression, 0, kUnbounded); }

  /// A negative lookahead forbids what matches in either language. Elsewhere both must match.
  Piece one_in(const CharacterClass& characters) {
    return one_of(is_negated_ ? characters.in_either() : characters.in_both());
  }

  Piece read_choice(Place place) {
    if (place.depth > kMaxGroupDepth) {
      fail(fmt::format("groups nest deeper than {}", kMaxGroupDepth));
    }
    Piece choice{{.shortest = kUnbounded}};
    std::vector<Expression> alternatives;
    std::vector<Expression> open_ended;
    do {
      const Piece piece = place.is_outermost ? read_outermost(place) : read_sequence(place);
      (piece.has_open_end ? open_ended : alternatives).push_back(piece.expression);
      choice.shortest = std::min(choice.shortest, piece.shortest);
      choice.longest = std::max(choice.longest, piece.longest);
      choice.repeated =
          alternatives.size() + open_ended.size() == 1 ? piece.repeated : std::nullopt;
      choice.has_start |= piece.has_start;
      choice.has_end |= piece.has_end;
    } while (take("|"));
    // With an end each, an automaton would have states for every set of them that has matched.
    if (!open_ended.empty()) {
      alternatives.push_back(rules_.sequence({rules_.choice(std::move(open_ended)), any_text()}));
    }
    choice.expression = rules_.choice(std::move(alternatives));
    return choice;
  }

  /// One alternative of the whole regex, or of a lookahead. Lookaheads at its start become
  /// conditions on the whole text. In a search, any text may stand beyond an end that has no
  /// anchor.
  Piece read_outermost(Place place) {
    const bool is_anchored = take("^");
    std::vector<std::pair<Expression, bool>> lookaheads;  // with whether each is negative
    while (!place.is_in_lookahead && (sees("(?=") || sees("(?!"))) {
      is_negated_ = sees("(?!");
      at_ += 3;
      lookaheads.emplace_back(read_group({true, true, true, place.depth}).expression, is_negated_);
      is_negated_ = false;
    }
    Piece piece = read_sequence(place);
    const bool is_pattern = use_ != RegexUse::whole_text;
    const bool opens_start = is_pattern && !place.is_in_lookahead && lookaheads.empty() &&
                             !is_anchored && !piece.has_start;
    const bool opens_end = (is_pattern || place.is_in_lookahead) && !piece.has_end;
    if (opens_start) piece.expression = rules_.sequence({any_text(), piece.expression});
    piece.has_open_end = opens_end && lookaheads.empty();
    if (opens_end && !piece.has_open_end) {
      piece.expression = rules_.sequence({piece.expression, any_text()});
    }
    if (opens_start || opens_end) piece.longest = kUnbounded;
    if (opens_start || opens_end || !lookaheads.empty()) piece.repeated.reset();
    for (const auto& [condition, is_negative] : lookaheads) {
      piece.expression = is_negative ? rules_.except(piece.expression, condition)
                                     : rules_.both(piece.expression, condition);
    }
    return piece;
  }

  Piece read_sequence(Place place) {
    Piece sequence{};
    std::vector<Expression> parts;
    while (!rest().empty() && !sees("|") && !sees(")")) {
      if (take("^") || take("\\A")) {
        if (!place.is_at_start) fail_unsupported("a \"^\" after the start");
        sequence.has_start = true;
      } else if (take("$") || take("\\Z") || take("\\z")) {
        if (place.is_in_lookahead && !place.is_outermost) {
          fail_unsupported("a \"$\" in a group inside a lookahead");
        }
        sequence.has_end = true;
        // Python's `$` also matches before a last line break.
        if (is_negated_) parts.push_back(rules_.repeat(one_of({{'\n', '\n'}}).expression, 0, 1));
      } else {
        if (sequence.has_end) fail_unsupported("a \"$\" before the end");
        const Piece piece = read_repeat(place);
        parts.push_back(piece.expression);
        sequence.shortest = saturate(int64_t{sequence.shortest} + piece.shortest);
        sequence.longest = saturate(int64_t{sequence.longest} + piece.longest);
        sequence.repeated = parts.size() == 1 ? piece.repeated : std::nullopt;
        sequence.has_start |= piece.has_start;
        sequence.has_end = piece.has_end;
        place.is_at_start = false;
      }
    }
    sequence.expression = rules_.sequence(std::move(parts));
    return sequence;
  }

  Piece read_repeat(Place place) {
    Piece piece = read_atom(place);
    if (sees("{,}")) fail("{,} is a repeat in Python and text in JavaScript; write * or \\{,}");
    const std::optional<Count> count = take_count();
    if (!count) return piece;
    if (sees("+")) fail_unsupported("a possessive repeat");
    take("?");  // a lazy repeat matches the same texts
    if ((piece.has_start || piece.has_end) && count->max > 1) {
      fail_unsupported("a repeated anchor");
    }
    const bool is_class = piece.shortest == 1 && piece.longest == 1;
    piece.repeated = is_class ? std::optional(piece.expression) : std::nullopt;
    piece.expression = rules_.repeat(piece.expression, count->min, count->max);
    piece.shortest = saturate(int64_t{piece.shortest} * count->min);
    piece.longest = saturate(int64_t{piece.longest} * count->max);
    return piece;
  }

  Piece read_atom(Place place) {
    if (take_count()) fail("there is nothing to repeat");
    if (take("[")) return one_in(read_class());
    if (take(".")) {
      Characters breaks{{'\n', '\n'}};
      if (!is_negated_) breaks.insert(breaks.end(), {{'\r', '\r'}, {0x2028, 0x2029}});
      return one_of(complement(breaks));
    }
    if (!take("(")) return one_in(read_member(/*is_in_class=*/false));
    if (sees("?=") || sees("?!")) fail_unsupported("a lookahead after the start");
    if (sees("?<=") || sees("?<!")) fail_unsupported("a lookbehind");
    if (sees("?P=")) fail_unsupported("a backreference");
    if (sees("?>")) fail_unsupported("an atomic group");
    if (take("?<") || take("?P<")) {
      while (!take(">")) take_character("a group's name");
    } else if (!take("?:") && sees("?")) {
      fail_unsupported("a flag or extension such as " + quote(text_.substr(at_ - 1, 3)));
    }
    place.is_outermost = false;
    return read_group(place);
  }

  Piece read_group(Place place) {
    ++place.depth;
    const Piece group = read_choice(place);
    if (!take(")")) fail("a \"(\" is not closed");
    return group;
  }

  CharacterClass read_class() {
    const bool is_complement = take("^");
    CharacterClass characters;
    do {
      if (sees("[:")) fail_unsupported("a POSIX class");
      CharacterClass member = read_member(/*is_in_class=*/true);
      if (member.is_single() && !sees("-]") && take("-")) {
        const char32_t first = member.python[0].first;
        const CharacterClass last = read_member(/*is_in_class=*/true);
        if (!last.is_single() || last.python[0].first < first) fail("a range is invalid");
        member = CharacterClass::range(first, last.python[0].first);
      }
      characters.add(member);
    } while (!take("]"));
    return is_complement ? characters.opposite() : characters;
  }

  /// One character, or a class such as `\d`.
  CharacterClass read_member(bool is_in_class) {
    const auto only = [](char32_t character) {
      return CharacterClass::range(character, character);
    };
    rules_.spend(10);
    if (!take("\\")) return only(take_character("a class"));
    const char32_t escaped = take_character("an escape");
    const char name = escaped < 0x80 ? static_cast<char>(escaped) : '-';
    if (const size_t i = std::string_view("dswDSW").find(name); i != std::string_view::npos) {
      const CharacterClass& named = named_class("dsw"[i % 3]);
      rules_.spend(10 * named.python.size());
      return i >= 3 ? named.opposite() : named;
    }
    if (const size_t i = std::string_view("tnvfr").find(name); i != std::string_view::npos) {
      return only(U'\t' + i);
    }
    if (name == 'x') return only(take_hex(2));
    if (name == 'u') return only(take_hex(4));
    if (name == 'U') return only(take_hex(8));
    if (name == 'b' && is_in_class) return only('\b');
    if (name == 'b' || name == 'B') fail_unsupported("a word boundary");
    if (name == 'p' || name == 'P') fail_unsupported("a Unicode property");
    if (name == 'k' || (name >= '1' && name <= '9')) fail_unsupported("a backreference");
    if (name == '0' || (name >= 'a' && name <= 'z') || (name >= 'A' && name <= 'Z')) {
      fail_unsupported(fmt::format("the escape \\{}", name));
    }
    return only(escaped);
  }

  Rules& rules_;
  RegexUse use_;
  bool is_negated_ = false;  // inside a negative lookahead
};

}  // namespace

Regex read_regex(Rules& rules, std::string_view text, RegexUse use) {
  return RegexReader(rules, text, use).read();
}

}  // namespace cria::grammar
