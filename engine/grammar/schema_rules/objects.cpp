#include <algorithm>

#include "engine/grammar/schema_rules/writer.h"

namespace cria::grammar {
namespace {

/// Each set of patterns that one key may match is a class of its own.
constexpr size_t kMaxCrossedPatterns = 3;

/// Classes that cover all keys. Beyond the limit, each says nothing of other patterns than its own.
std::vector<Key> classes_of_keys(const Patterns& patterns) {
  std::vector<Key> classes;
  if (patterns.size() > kMaxCrossedPatterns) {
    classes.push_back({.unmatched = patterns});
    for (const Pattern* pattern : patterns) classes.push_back({.matched = {pattern}});
    return classes;
  }
  for (unsigned set = 0; set < 1U << patterns.size(); ++set) {
    Key& key = classes.emplace_back();
    for (size_t i = 0; i < patterns.size(); ++i) {
      ((set >> i & 1) != 0 ? key.matched : key.unmatched).push_back(patterns[i]);
    }
  }
  return classes;
}

/// As Jinja's `dictsort` does, which ignores case.
void sort_names(Properties& properties) {
  const auto lower = [](char c) { return c >= 'A' && c <= 'Z' ? c | 0x20 : c & 0xFF; };
  std::ranges::sort(properties.names, [&](std::string_view first, std::string_view second) {
    return std::ranges::lexicographical_compare(first, second, {}, lower, lower);
  });
  if (properties.leading > 0) properties.leading = properties.names.size();
}

}  // namespace

Expression RuleWriter::write_object(const Conjunction& all) {
  const WriteMember member = [&](std::optional<std::string_view> name, const Conjunction& keys,
                                 const Conjunction& value) {
    const Expression key = write_key(name, keys);
    return layout_.member(key, refer_to(value));
  };
  return layout_.object(write_members(all, layout_.joints(), member));
}

Expression RuleWriter::write_key(std::optional<std::string_view> name, const Conjunction& keys) {
  if (is_quoted()) return write_bare_key(name, keys);
  return name ? strings_.literal(*name) : refer_to(keys);
}

Expression RuleWriter::write_members(const Conjunction& all, Joints joints,
                                     const WriteMember& write_member) {
  Properties properties = conjunctions_.properties(all);
  if (calls_.sorts_keys) sort_names(properties);
  const std::optional<Expression> other = write_other_member(all, properties, write_member);
  const auto names = static_cast<int>(properties.names.size());

  Range count = all.range(&Schema::property_count);
  if (count.is_empty()) return rules_.choice({});
  const auto can_count_to = [&](int64_t members) {
    return members <= 1 || Allowance::take(allowance_.copies, members * (names + 1));
  };
  if ((!other && count.max >= names) || !can_count_to(count.max)) count.max = kUnbounded;
  if (count.max == kUnbounded &&
      (count.min <= std::ssize(properties.always_written) || !can_count_to(count.min))) {
    count.min = 0;
  }
  // A state is the number of names that have been passed, and of members so far. That stops rising
  // where more make no difference.
  const int last = count.max == kUnbounded ? std::max(count.min, 1) : count.max;

  ListGraph list(rules_, joints);
  const auto write_at = [&](int passed, Expression member, int next) {
    for (int n = 0; n <= last && n < count.max; ++n) {
      list.write({passed, n}, n == 0, member, {next, std::min(n + 1, last)});
    }
  };
  for (int i = 0; i <= names; ++i) {
    if (other && static_cast<size_t>(i) >= properties.leading) write_at(i, *other, i);
    if (i == names) break;
    const std::string_view name = properties.names[i];
    const Conjunction value = conjunctions_.property(all, conjunctions_.key(all, name));
    if (!value.has_no_type()) write_at(i, write_member(name, {}, value), i + 1);
    if (properties.always_written.contains(name)) continue;
    for (int n = 0; n <= last; ++n) list.skip({i, n}, {i + 1, n});
  }
  for (int n = count.min; n <= last; ++n) list.end({names, n}, n == 0);
  return std::move(list).finish();
}

std::optional<Expression> RuleWriter::write_other_member(const Conjunction& all,
                                                         const Properties& properties,
                                                         const WriteMember& write_member) {
  std::vector<Expression> members;
  for (const Key& key : classes_of_keys(properties.patterns)) {
    if (key.matched.empty() && !properties.is_open) continue;
    const Conjunction value = conjunctions_.property(all, key);
    if (value.has_no_type()) continue;

    Conjunction keys{.avoided_patterns = key.unmatched, .takes_null = false, .types = kString};
    for (const Schema* schema : all.schemas) conjunctions_.add(keys, schema->keys);
    for (const Pattern* pattern : key.matched) {
      conjunctions_.add(keys, conjunctions_.derive(fmt::format("matches {}", fmt::ptr(pattern)),
                                                   {.constrained = kString, .pattern = pattern}));
    }
    for (const std::string_view name : properties.names) {
      const auto matches = [&](const Pattern* pattern) {
        return conjunctions_.is_found(*pattern, name);
      };
      if (std::ranges::all_of(key.matched, matches) &&
          std::ranges::none_of(key.unmatched, matches)) {
        keys.avoided_values.insert(kStringMark + std::string(name));
      }
    }
    members.push_back(write_member(std::nullopt, keys, value));
  }
  if (members.empty()) return std::nullopt;
  return rules_.choice(std::move(members));
}

}  // namespace cria::grammar
