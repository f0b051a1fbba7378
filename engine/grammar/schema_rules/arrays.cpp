#include <algorithm>
#include <bit>

#include "engine/grammar/schema_rules/writer.h"

namespace cria::grammar {
namespace {

/// To keep items unique takes a state for each set of those written so far.
constexpr size_t kMaxUniqueValues = 10;
constexpr size_t kMaxCountedValues = 1000;

}  // namespace

Expression RuleWriter::write_items(const Conjunction& all) {
  Range count = all.range(&Schema::item_count);
  const auto tuple_size = static_cast<int>(conjunctions_.tuple_size(all));
  if (tuple_size == 0 && std::ranges::any_of(all.schemas, &Schema::has_unique_items)) {
    if (const auto values = few_values(conjunctions_.item(all, 0), kMaxCountedValues)) {
      count.max = std::min(count.max, static_cast<int>(values->size()));
      if (values->size() <= kMaxUniqueValues &&
          Allowance::take(allowance_.copies, std::ssize(*values) << values->size())) {
        return write_unique_items(write_literals(*values), count);
      }
    }
  }
  if (count.is_empty()) return rules_.choice({});
  const int uncounted = std::max({count.min, tuple_size, 1});
  if (count.max > uncounted && !Allowance::take(allowance_.copies, count.max)) {
    count.max = kUnbounded;
  }
  // A state is the number of items so far, and of those that pass `contains`. Each stops rising
  // where more make no difference.
  const int last = count.max == kUnbounded ? uncounted : count.max;
  const Schema* contained = nullptr;
  Range found;
  for (const Schema* schema : all.schemas) {
    const Range wanted = schema->contained_count;
    const int64_t most = wanted.max == kUnbounded ? wanted.min : int64_t{wanted.max} + 1;
    if (schema->contained == nullptr || contained != nullptr || most == 0 ||
        !Allowance::take(allowance_.copies, most * (last + 1))) {
      continue;
    }
    contained = schema->contained;
    found = wanted;
  }
  const int last_found = found.max == kUnbounded ? found.min : found.max;

  ListGraph list(rules_, layout_.joints());
  Expression passing = 0;
  Expression other = 0;
  for (int i = 0; i <= last; ++i) {
    if (i <= tuple_size) {
      Conjunction item = conjunctions_.item(all, i);
      if (contained != nullptr) {
        Conjunction both = item;
        conjunctions_.add(both, contained);
        passing = layout_.item(refer_to(std::move(both)));
        if (found.max != kUnbounded) conjunctions_.add(item, conjunctions_.opposite(contained));
      }
      other = layout_.item(refer_to(std::move(item)));
    }
    for (int n = 0; n <= last_found; ++n) {
      if (i >= count.min && n >= found.min) list.end({i, n}, i == 0);
      if (i == count.max) continue;
      const int next = std::min(i + 1, last);
      list.write({i, n}, i == 0, other, {next, n});
      if (contained != nullptr && n < last_found)
        list.write({i, n}, i == 0, passing, {next, n + 1});
    }
  }
  return std::move(list).finish();
}

std::optional<std::vector<JsonView>> RuleWriter::few_values(const Conjunction& item, size_t limit) {
  if (item.takes_null) return std::nullopt;
  std::vector<JsonView> values;
  std::set<std::string> seen;
  for (const Conjunction& alternative : alternatives_.of(item)) {
    if (alternative.listed() == nullptr) return std::nullopt;
    for (const JsonView value : listed_values(alternative)) {
      if (seen.insert(fingerprint(value)).second) values.push_back(value);
      if (values.size() > limit) return std::nullopt;
    }
  }
  return values;
}

Expression RuleWriter::write_unique_items(const std::vector<Expression>& literals, Range count) {
  ListGraph list(rules_, layout_.joints());
  for (size_t i = 0; i < literals.size(); ++i) {
    const Expression item = layout_.item(literals[i]);
    for (int written = 0; written < 1 << literals.size(); ++written) {
      if ((written >> i & 1) != 0 || std::popcount<unsigned>(written) >= count.max) continue;
      list.write({written, 0}, written == 0, item, {written | 1 << i, 0});
    }
  }
  for (int written = 0; written < 1 << literals.size(); ++written) {
    if (count.holds(std::popcount<unsigned>(written))) list.end({written, 0}, written == 0);
  }
  return std::move(list).finish();
}

}  // namespace cria::grammar
