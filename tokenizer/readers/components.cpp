#include "tokenizer/readers/components.h"

#include <algorithm>

#include "tokenizer/readers/loading.h"
#include "tokenizer/unicode.h"

namespace cria::tokenizer {
namespace {

void flatten(JsonValue component, Stage stage, std::vector<JsonValue>& components) {
  if (type_of(component) != "Sequence") return components.push_back(component);
  for (const JsonValue& child : component.at(stage.sequence_key).elements()) {
    flatten(child, stage, components);
  }
}

PrependScheme read_prepend_scheme(JsonValue component) {
  if (!component.flag("add_prefix_space", true)) return PrependScheme::never;  // the older spelling
  const auto scheme = component.find("prepend_scheme");
  if (!scheme || scheme->string() == "always") return PrependScheme::always;
  if (scheme->string() == "first") return PrependScheme::first;
  if (scheme->string() == "never") return PrependScheme::never;
  throw_unsupported("the prepend_scheme " + quote(scheme->string()));
}

}  // namespace

std::vector<JsonValue> components_of(JsonValue root, Stage stage) {
  constexpr size_t kMaxComponents = 64;
  std::vector<JsonValue> components;
  if (const auto top = root.find(stage.key)) flatten(*top, stage, components);
  if (components.size() > kMaxComponents) {
    root.at(stage.key).reject("has over " + std::to_string(kMaxComponents) + " steps");
  }
  return components;
}

size_t count_components(JsonValue root, Stage stage, std::string_view type) {
  return std::ranges::count(components_of(root, stage), type, type_of);
}

std::string_view type_of(JsonValue component) { return component.at("type").string(); }

void refuse(Stage stage, JsonValue component, const std::string& circumstance) {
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

Regex read_pattern(JsonValue pattern) {
  if (const auto text = pattern.find("String")) return Regex::literal(text->string());
  return Regex(pattern.at("Regex").string());
}

Normalizer read_replace(JsonValue component, GrowthLimit& limit) {
  const std::string_view content = component.at("content").string();
  const auto size = static_cast<double>(content.size());
  const auto literal = component.at("pattern").find("String");
  if (literal && !literal->string().empty()) {
    limit.multiply(size / static_cast<double>(literal->string().size()));
  } else {
    limit.multiply(1 + (2 * size));  // an empty match on each side of a byte
  }
  return replace_all(read_pattern(component.at("pattern")), std::string(content));
}

Metaspace read_metaspace(JsonValue component) {
  return {.replacement = read_character(component.at("replacement")),
          .prepend_scheme = read_prepend_scheme(component),
          .split = component.flag("split", true)};
}

std::string read_character(JsonValue value) {
  const std::string_view text = value.string();
  if (text.empty() || scan_utf8(text).size != text.size()) value.reject("must be one character");
  return std::string(text);
}

}  // namespace cria::tokenizer
