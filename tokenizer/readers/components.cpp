#include "tokenizer/readers/components.h"

#include <algorithm>

#include "tokenizer/errors.h"
#include "tokenizer/unicode.h"

namespace cria::tokenizer {
namespace {

void flatten(JsonView component, Stage stage, std::vector<JsonView>& components) {
  if (type_of(component) != "Sequence") return components.push_back(component);
  for (const JsonView& child : component.at(stage.sequence_key).items()) {
    flatten(child, stage, components);
  }
}

PrependScheme read_prepend_scheme(JsonView component) {
  if (!read_flag(component, "add_prefix_space", true))
    return PrependScheme::never;  // the older spelling
  const auto scheme = component.find<std::string_view>("prepend_scheme").value_or("always");
  if (scheme == "always") return PrependScheme::always;
  if (scheme == "first") return PrependScheme::first;
  if (scheme == "never") return PrependScheme::never;
  throw_unsupported("the prepend_scheme " + quote(scheme));
}

}  // namespace

std::vector<JsonView> components_of(JsonView root, Stage stage) {
  constexpr size_t kMaxComponents = 64;
  std::vector<JsonView> components;
  if (const auto top = root.find(stage.key)) flatten(*top, stage, components);
  if (components.size() > kMaxComponents) {
    root.at(stage.key).reject("has over " + std::to_string(kMaxComponents) + " components");
  }
  return components;
}

size_t count_components(JsonView root, Stage stage, std::string_view type) {
  return std::ranges::count(components_of(root, stage), type, type_of);
}

std::string_view type_of(JsonView component) { return component.require<std::string_view>("type"); }

void refuse(Stage stage, JsonView component, const std::string& circumstance) {
  throw_unsupported("the " + std::string(stage.key) + " " + quote(type_of(component)) +
                    (circumstance.empty() ? "" : " " + circumstance));
}

void GrowthLimit::multiply(double factor) {
  constexpr int kMaxGrowth = 256;  // Llama 2's normalizer comes to 12
  growth_ *= std::max(factor, 1.0);
  if (growth_ <= kMaxGrowth) return;
  throw_unsupported("a " + std::string(stage_.key) + " that can make text over " +
                    std::to_string(kMaxGrowth) + " times as long");
}

Regex read_pattern(JsonView pattern) {
  if (const auto text = pattern.find<std::string_view>("String")) return Regex::literal(*text);
  return Regex(pattern.require<std::string_view>("Regex"));
}

Normalizer read_replace(JsonView component, GrowthLimit& limit) {
  const std::string_view content = component.require<std::string_view>("content");
  const auto size = static_cast<double>(content.size());
  const auto literal = component.at("pattern").find<std::string_view>("String");
  if (literal && !literal->empty()) {
    limit.multiply(size / static_cast<double>(literal->size()));
  } else {
    limit.multiply(1 + (2 * size));  // an empty match on each side of a byte
  }
  return replace_all(read_pattern(component.at("pattern")), std::string(content));
}

Metaspace read_metaspace(JsonView component) {
  return {.replacement = read_character(component.at("replacement")),
          .prepend_scheme = read_prepend_scheme(component),
          .split = read_flag(component, "split", true)};
}

std::string read_character(JsonView value) {
  const std::string_view text = value.as<std::string_view>();
  if (text.empty() || scan_utf8(text).size != text.size()) value.reject("must be one character");
  return std::string(text);
}

}  // namespace cria::tokenizer
