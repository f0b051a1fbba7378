#include "engine/grammar/schema_rules/strings.h"

#include <algorithm>

#include "engine/base/utf8.h"
#include "engine/grammar/automata/determinizer.h"
#include "engine/grammar/frame.h"
#include "engine/grammar/syntax/json_spelling.h"
#include "tokenizer/chat/tags.h"

namespace cria::grammar {
namespace {

/// One character of a JSON string, plain or escaped.
constexpr const char* kCharacter =
    R"([^"\\\x00-\x1f]|\\(["\\/bfnrt]|u([0-9a-cefA-CEF][0-9a-fA-F]{3}|[dD][0-7][0-9a-fA-F]{2}|)"
    R"([dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2})))";

/// Masks enforce a format's length only up to this, since each character counted copies its states.
constexpr int kLongestCountedFormat = 64;

// Limits on `other_than`, for a whole schema. Each different set of characters that can continue a
// name adds a state that takes free text, whose mask is slow to compile.
constexpr size_t kMaxExcludedBytes = 1024;
constexpr size_t kMaxExcludedSets = 64;

}  // namespace

Strings::Strings(Rules& rules, Allowance& allowance, std::optional<RawQuotes> raw)
    : rules_(rules),
      allowance_(allowance),
      raw_(std::move(raw)),
      character_(raw_ ? rules.characters(complement({}))
                      : read_regex(rules, kCharacter).expression),
      pattern_character_(raw_ ? character_ : spell_character(rules, complement({}))),
      quote_(rules.text("\"")),
      rest_(
          rules.declare({"a key", rules.sequence({rules.repeat(character_, 0, kUnbounded), quote_}),
                         /*is_shared=*/true})) {}

Expression Strings::allowed_by(const Conjunction& all) {
  const Range length = all.range(&Schema::length);
  if (length.is_empty()) return rules_.choice({});
  Constraints wanted{.shortest = length.min, .longest = length.max};
  for (const Schema* schema : all.schemas) {
    for (const Pattern* pattern : {schema->pattern, schema->format_pattern}) {
      if (pattern == nullptr || std::ranges::count(wanted.patterns, pattern) > 0) continue;
      const auto& [regex, matches_all] = read(*pattern);
      has_skipped_a_pattern_ |= !regex;
      if (regex && !matches_all) wanted.patterns.push_back(pattern);
    }
    if (schema->format == nullptr) continue;
    const bool has_words = schema->format->has_words;
    if (has_words || wanted.shortest > kLongestCountedFormat) wanted.shortest = 0;
    if (has_words || wanted.longest > kLongestCountedFormat) wanted.longest = kUnbounded;
  }
  for (const Pattern* pattern : all.avoided_patterns) {
    if (read(*pattern).matches_all) return rules_.choice({});
    if (read(*pattern).regex) wanted.avoided_patterns.push_back(pattern);
  }
  for (const std::string& value : all.avoided_values) {
    if (value.starts_with(kStringMark)) wanted.avoided_texts.push_back(value.substr(1));
  }
  rules_.spend(all.weight());
  return shared_rule(wanted, describe("the string", all.schemas));
}

Expression Strings::shared_rule(const Constraints& wanted, std::string name) {
  if (const auto known = by_constraints_.find(wanted); known != by_constraints_.end()) {
    return known->second;
  }
  if (!raw_ && wanted.allows_any_text_but_those_avoided() && !wanted.avoided_texts.empty()) {
    const std::optional<Expression> others = other_than(wanted.avoided_texts);
    return by_constraints_[wanted] = others ? *others : allowed_by({});
  }
  const Expression quoted =
      raw_ ? raw_meeting(wanted) : rules_.sequence({quote_, meeting(wanted), quote_});
  return by_constraints_[wanted] = rules_.declare({std::move(name), quoted, /*is_shared=*/true});
}

Expression Strings::literal(std::string_view text) {
  if (raw_) return rules_.text(raw_->before + std::string(text) + raw_->after);
  return rules_.sequence({quote_, spell(text), quote_});
}

Expression Strings::spell(std::string_view text) {
  return raw_ ? rules_.text(std::string(text)) : spell_text(rules_, text);
}

Expression Strings::raw_meeting(const Constraints& constraints) {
  const chat::Padded after(raw_->after);
  const bool is_free =
      constraints.allows_any_text_but_those_avoided() && constraints.avoided_texts.empty();
  const Expression contents = meeting(constraints);
  const Expression closer = rules_.text(std::string(after.core));
  Expression closed =
      rules_.sequence({contents, rules_.text(std::string(is_free ? "" : after.before)), closer});
  // No text can hold a special token. To keep an ordinary closer out multiplies the states.
  if (after.core.find(kSpecialMark) == std::string_view::npos) {
    if (!is_free &&
        !Allowance::take(allowance_.free_text, free_text_in(contents) * std::ssize(after.core))) {
      // An upper bound is the usual cost, and the rest may be affordable without it.
      if (constraints.longest == kUnbounded) return allowed_by({});
      Constraints looser = constraints;
      looser.longest = kUnbounded;
      return shared_rule(looser, "a string");
    }
    const Expression any_text = rules_.repeat(character_, 0, kUnbounded);
    closed = rules_.except(closed, rules_.sequence({any_text, closer, character_, any_text}));
  }
  return rules_.sequence(
      {rules_.text(raw_->before), closed, rules_.text(std::string(after.after))});
}

const Strings::ReadPattern& Strings::read(const Pattern& pattern) {
  const auto [found, is_new] = patterns_.try_emplace(&pattern);
  ReadPattern& read = found->second;
  if (!is_new) return read;
  try {
    read.regex =
        read_regex(rules_, pattern.text, raw_ ? RegexUse::raw_pattern : RegexUse::json_pattern);
  } catch (const Error&) {
    return read;  // the document has made sure that the validator can search for it
  }
  constexpr size_t kLongestUniversal = 32;  // such as `.*` or `^[a-z]*`
  if (read.regex->shortest == 0 && pattern.text.size() <= kLongestUniversal &&
      pattern.text.find('{') == std::string::npos) {
    const auto never = [](const Node&) { return -1; };
    const Expression missed =
        rules_.except(rules_.repeat(pattern_character_, 0, kUnbounded), read.regex->expression);
    read.matches_all =
        std::ranges::none_of(determinize(rules_, missed, {never, never}), &State::is_final);
  }
  return read;
}

Expression Strings::meeting(const Constraints& constraints) {
  std::optional<Regex> every;
  for (const Pattern* pattern : constraints.patterns) {
    Regex regex = *read(*pattern).regex;
    if (!regex.repeated && !Allowance::take(allowance_.patterns, free_text_in(regex.expression))) {
      regex.expression = loosen(regex.expression);
    }
    every = !every ? regex
                   : Regex{rules_.both(every->expression, regex.expression),
                           std::max(every->shortest, regex.shortest),
                           std::min(every->longest, regex.longest)};
  }
  std::vector<Expression> avoided;
  for (const Pattern* pattern : constraints.avoided_patterns) {
    avoided.push_back(read(*pattern).regex->expression);
  }
  const Expression character = avoided.empty() ? character_ : pattern_character_;
  Expression contents = every ? with_length(*every, constraints.shortest, constraints.longest)
                              : rules_.repeat(character, constraints.shortest, constraints.longest);

  const auto subtract = [&](Expression unwanted, int64_t cost) {
    if (!Allowance::take(allowance_.free_text, cost + free_text_in(contents))) return;
    contents = rules_.except(contents, unwanted);
  };
  if (!avoided.empty()) {
    // Each letter of a pattern may become a state of free text too.
    int64_t cost = 0;
    for (const Pattern* pattern : constraints.avoided_patterns) {
      const Regex& regex = *read(*pattern).regex;
      cost += free_text_in(regex.expression) + regex.shortest;
    }
    subtract(rules_.choice(std::move(avoided)), cost);
  }
  if (!constraints.avoided_texts.empty()) {
    std::vector<Expression> texts;
    int64_t bytes = 0;
    for (const std::string& text : constraints.avoided_texts) {
      texts.push_back(spell(text));
      bytes += std::ssize(text);
    }
    subtract(rules_.choice(std::move(texts)), bytes);
  }
  return contents;
}

Expression Strings::with_length(const Regex& regex, int shortest, int longest) {
  if (regex.shortest >= shortest && regex.longest <= longest) return regex.expression;
  if (std::max(shortest, regex.shortest) > std::min(longest, regex.longest)) {
    return rules_.choice({});
  }
  // A pattern such as ^[a-z]+$ only needs new bounds on its repeat.
  if (regex.repeated) {
    return rules_.repeat(*regex.repeated, std::max(shortest, regex.shortest),
                         std::min(longest, regex.longest));
  }
  // Counting multiplies the pattern's states, so a bound that the pattern implies is left out.
  const int64_t states = std::max<int64_t>(free_text_in(regex.expression), 1);
  const auto can_count_to = [&](int count) {
    return Allowance::take(allowance_.free_text, states * count);
  };
  if (longest >= regex.longest || !can_count_to(longest)) {
    longest = kUnbounded;
    if (shortest <= regex.shortest || !can_count_to(shortest)) return regex.expression;
  }
  return rules_.both(regex.expression, rules_.repeat(character_, shortest, longest));
}

Expression Strings::loosen(Expression expression) {
  if (free_text_in(expression) <= 1) return expression;
  Node node = rules_[expression];  // a copy, since adding nodes moves them
  if (node.kind == Node::Kind::sequence) {
    for (Expression& part : node.parts) part = loosen(part);
    return rules_.sequence(std::move(node.parts));
  }
  std::vector<Expression> pieces;
  for (std::vector<Expression> pending{expression}; !pending.empty();) {
    const Expression next = pending.back();
    pending.pop_back();
    const Node& piece = rules_[next];
    // The spellings of one character stay together, so that an escape is never cut short.
    const bool is_whole =
        piece.parts.empty() ||
        (piece.kind == Node::Kind::choice && rules_[piece.parts[0]].kind == Node::Kind::characters);
    if (is_whole) pieces.push_back(next);
    if (!is_whole) pending.insert(pending.end(), piece.parts.begin(), piece.parts.end());
  }
  return rules_.repeat(rules_.choice(std::move(pieces)), 0, kUnbounded);
}

int64_t Strings::free_text_in(Expression expression) {
  const Node& node = rules_[expression];
  rules_.spend(1 + node.characters.size() / 8);
  int64_t letters = 0;
  for (const auto& [first, last] : node.characters) {
    letters +=
        std::max<int64_t>(std::min<int64_t>(last, 'z') - std::max<int64_t>(first, 'a') + 1, 0);
  }
  int64_t states = letters >= kManyLetters ? 1 : 0;
  for (const Expression part : node.parts) states += free_text_in(part);
  states = std::min<int64_t>(states, kMaxCount);
  if (node.kind != Node::Kind::repeat) return states;
  return std::min<int64_t>(states * (node.max == kUnbounded ? node.min + 1 : node.max), kMaxCount);
}

std::optional<Expression> Strings::other_than(const std::vector<std::string>& texts) {
  size_t bytes = excluded_bytes_;
  for (const std::string_view text : texts) bytes += text.size();
  if (bytes > kMaxExcludedBytes) return std::nullopt;

  // Any other string is a prefix of some text, and then either ends without being a text or goes on
  // with a character that no text has there.
  std::map<std::string_view, std::set<char32_t>> next_by_prefix;
  for (const std::string_view text : texts) {
    next_by_prefix.try_emplace(text);
    for (size_t at = 0; at < text.size();) {
      std::set<char32_t>& next = next_by_prefix[text.substr(0, at)];
      next.insert(next_character(text, at));
    }
  }
  std::set<std::set<char32_t>> new_sets;
  for (const auto& [prefix, next] : next_by_prefix) {
    if (!by_excluded_.contains(next)) new_sets.insert(next);
  }
  if (by_excluded_.size() + new_sets.size() > kMaxExcludedSets) return std::nullopt;
  excluded_bytes_ = bytes;

  std::vector<Expression> strings;
  for (const auto& [prefix, next] : next_by_prefix) {
    std::vector<Expression> endings{rest_avoiding(next)};
    if (std::ranges::count(texts, prefix) == 0) endings.push_back(quote_);
    strings.push_back(rules_.sequence({spell_text(rules_, prefix), rules_.choice(endings)}));
  }
  return rules_.declare({"a key", rules_.sequence({quote_, rules_.choice(std::move(strings))}),
                         /*is_shared=*/true});
}

Expression Strings::rest_avoiding(const std::set<char32_t>& excluded) {
  const auto [found, is_new] = by_excluded_.try_emplace(excluded);
  if (is_new) {
    Characters characters;
    for (const char32_t character : excluded) characters.emplace_back(character, character);
    const Expression first = spell_character(rules_, complement(characters));
    found->second = rules_.declare({"a key", rules_.sequence({first, rest_}), /*is_shared=*/true});
  }
  return found->second;
}

}  // namespace cria::grammar
