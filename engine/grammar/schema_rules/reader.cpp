#include "engine/grammar/schema_rules/reader.h"

#include <algorithm>

#include "engine/grammar/schema_rules/writer.h"

namespace cria::grammar {
namespace {

/// Whether masks may let a string past a pattern that stands under it.
bool may_loosen_patterns(const Schema& schema) {
  return !schema.one_of.empty() || schema.negated != nullptr || !schema.conditionals.empty() ||
         schema.contained != nullptr || !schema.pattern_properties.empty() ||
         schema.unevaluated_items != nullptr || schema.unevaluated_properties != nullptr;
}

/// Such a schema may be on purpose, but is the likely cause when no value is left.
void refuse_crossed_counts_in(const Schema& schema) {
  if (schema.length.is_empty()) schema.place->fail("minLength", "is above \"maxLength\"");
  if (schema.item_count.is_empty()) schema.place->fail("minItems", "is above \"maxItems\"");
  if (schema.property_count.is_empty()) {
    schema.place->fail("minProperties", "is above \"maxProperties\"");
  }
}

/// Where masks cannot be trusted with a pattern, every output would otherwise end as invalid.
void refuse_unsearchable_patterns(const Schema& schema) {
  const auto check = [&](const char* keyword, const Pattern* pattern) {
    if (pattern == nullptr || pattern->search.is_compiled()) return;
    schema.place->fail(keyword, "is too large to search for, and masks cannot enforce it here");
  };
  check("pattern", schema.pattern);
  for (const auto& entry : schema.pattern_properties) check("patternProperties", entry.first);
}

}  // namespace

void SchemaReader::add(Rules& rules, std::string_view text) {
  documents_.push_back(std::make_unique<const SchemaDocument>(rules, text));
  if (calls_ == nullptr) return;
  Allowance allowance = kFrugal;
  Conjunctions conjunctions(rules);
  const Conjunction object = conjunctions.objects_of(documents_.back()->root());
  if (Alternatives(rules, conjunctions, allowance).has_no_alternative(object)) {
    refuse("no object passes it");
  }
}

std::vector<Expression> SchemaReader::write(Rules& rules, const Allowance& allowance) {
  if (documents_.empty()) return {};
  const bool has_exponents = std::ranges::all_of(documents_, [](const auto& document) {
    return std::ranges::none_of(document->schemas(), &Schema::has_plain_integers);
  });
  RuleWriter writer(rules, allowance, has_exponents,
                    calls_ != nullptr ? *calls_ : chat::CallSyntax());
  key_types_.assign(documents_.size(), {});
  std::vector<Expression> roots;
  roots.reserve(documents_.size());
  for (const auto& document : documents_) {
    roots.push_back(calls_ != nullptr
                        ? writer.write_arguments(document->root(), key_types_[roots.size()])
                        : writer.write_all(document->root()));
  }
  has_all_patterns_ = allowance.multiplies_choices && !writer.has_skipped_a_pattern();
  return roots;
}

void SchemaReader::refuse_crossed_counts() const {
  for (const auto& document : documents_) {
    std::ranges::for_each(document->schemas(), refuse_crossed_counts_in);
  }
}

std::vector<SchemaCheck> SchemaReader::finish() && {
  std::vector<SchemaCheck> checks;
  for (auto& document : documents_) {
    const bool enforces_patterns =
        has_all_patterns_ && std::ranges::none_of(document->schemas(), may_loosen_patterns);
    if (!enforces_patterns)
      std::ranges::for_each(document->schemas(), refuse_unsearchable_patterns);
    checks.push_back({std::make_shared<Validator>(std::move(document), enforces_patterns),
                      std::move(key_types_[checks.size()])});
  }
  return checks;
}

}  // namespace cria::grammar
