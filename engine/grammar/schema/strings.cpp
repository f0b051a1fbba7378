#include "engine/grammar/schema/strings.h"

#include <algorithm>

#include "engine/base/quote.h"
#include "engine/base/utf8.h"
#include "engine/grammar/schema/formats.h"
#include "engine/grammar/syntax/json_spelling.h"
#include "engine/grammar/syntax/regex.h"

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

Regex read_pattern(Rules& rules, const Schema& schema, std::string_view pattern) {
  try {
    return read_regex(rules, pattern, RegexUse::json_pattern);
  } catch (const Error& error) {
    schema.fail("pattern", fmt::format("is refused: {}", error.what()));
  }
}

Format format_of(const Schema& schema) {
  const auto name = schema.find("format");
  if (!name) return {};
  std::optional<Format> format = find_format(name->as<std::string_view>());
  if (!format) schema.fail("format", "is not supported: " + quote(name->as<std::string_view>()));
  return *std::move(format);
}

}  // namespace

JsonStrings::JsonStrings(Rules& rules)
    : rules_(rules),
      character_(read_regex(rules, kCharacter).expression),
      quote_(rules.text("\"")),
      rest_(
          rules.declare({"a key", rules.sequence({rules.repeat(character_, 0, kUnbounded), quote_}),
                         /*is_shared=*/true})) {}

Expression JsonStrings::allowed_by(const Conjunction& all) {
  int shortest = all.count("minLength");
  int longest = all.count("maxLength");
  if (shortest > longest) all.with("minLength")->fail("minLength", "is above \"maxLength\"");
  std::string constraints;
  const Schema* patterned = nullptr;
  for (const Schema* schema : all.schemas) {
    const Format format = format_of(*schema);
    if (!format.pattern.empty()) {
      if (format.has_words || shortest > kLongestCountedFormat) shortest = 0;
      if (format.has_words || longest > kLongestCountedFormat) longest = kUnbounded;
      constraints += fmt::format("format {} ", schema->find("format")->as<std::string_view>());
      rules_.spend(format.pattern.size());
      patterned = schema;
    }
    if (const auto pattern = schema->find("pattern")) {
      const auto text = pattern->as<std::string_view>();
      constraints += fmt::format("pattern {} {} ", text.size(), text);
      patterned = schema;
    }
  }
  constraints += fmt::format("{} {}", shortest, longest);
  rules_.spend(constraints.size());
  const auto [found, is_new] = by_constraints_.try_emplace(constraints);
  if (is_new) {
    const Expression contents = patterned != nullptr ? matching(all, shortest, longest)
                                                     : rules_.repeat(character_, shortest, longest);
    std::string name = patterned != nullptr ? "the string at " + patterned->pointer() : "a string";
    found->second = rules_.declare(
        {std::move(name), rules_.sequence({quote_, contents, quote_}), /*is_shared=*/true});
  }
  return found->second;
}

Expression JsonStrings::literal(std::string_view text) {
  return rules_.sequence({quote_, spell_text(rules_, text), quote_});
}

Expression JsonStrings::matching(const Conjunction& all, int shortest, int longest) {
  std::optional<Regex> every;
  const auto require = [&](const Regex& regex) {
    every = !every ? regex
                   : Regex{rules_.both(every->expression, regex.expression),
                           std::max(every->shortest, regex.shortest),
                           std::min(every->longest, regex.longest)};
  };
  for (const Schema* schema : all.schemas) {
    if (const auto pattern = schema->find("pattern")) {
      require(read_pattern(rules_, *schema, pattern->as<std::string_view>()));
    }
    if (const std::string pattern = format_of(*schema).pattern; !pattern.empty()) {
      require(read_pattern(rules_, *schema, "^(" + pattern + ")$"));
    }
  }
  if (every->shortest >= shortest && every->longest <= longest) return every->expression;

  shortest = std::max(shortest, every->shortest);
  longest = std::min(longest, every->longest);
  if (shortest > longest) return rules_.choice({});
  // A pattern such as ^[a-z]+$ only needs new bounds on its repeat.
  if (every->repeated) return rules_.repeat(*every->repeated, shortest, longest);
  // Counting multiplies the pattern's states, so a maximum that the pattern implies is left out.
  return rules_.both(
      every->expression,
      rules_.repeat(character_, shortest, longest == every->longest ? kUnbounded : longest));
}

Expression JsonStrings::other_than(std::span<const std::string_view> names) {
  size_t bytes = excluded_bytes_;
  for (const std::string_view name : names) bytes += name.size();
  if (bytes > kMaxExcludedBytes) return allowed_by({});

  // Any other string is a prefix of some name, and then either ends without being a name or goes on
  // with a character that no name has there.
  std::map<std::string_view, std::set<char32_t>> next_by_prefix;
  for (const std::string_view name : names) {
    next_by_prefix.try_emplace(name);
    for (size_t at = 0; at < name.size();) {
      std::set<char32_t>& next = next_by_prefix[name.substr(0, at)];
      next.insert(next_character(name, at));
    }
  }
  std::set<std::set<char32_t>> new_sets;
  for (const auto& [prefix, next] : next_by_prefix) {
    if (!by_excluded_.contains(next)) new_sets.insert(next);
  }
  if (by_excluded_.size() + new_sets.size() > kMaxExcludedSets) return allowed_by({});
  excluded_bytes_ = bytes;

  std::vector<Expression> strings;
  for (const auto& [prefix, next] : next_by_prefix) {
    std::vector<Expression> endings{rest_avoiding(next)};
    if (std::ranges::count(names, prefix) == 0) endings.push_back(quote_);
    strings.push_back(rules_.sequence({spell_text(rules_, prefix), rules_.choice(endings)}));
  }
  return rules_.declare({"a key", rules_.sequence({quote_, rules_.choice(std::move(strings))}),
                         /*is_shared=*/true});
}

Expression JsonStrings::rest_avoiding(const std::set<char32_t>& excluded) {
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
