#include "engine/grammar/schema/places.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <filesystem>

#include "engine/base/parsing.h"
#include "engine/base/quote.h"
#include "engine/grammar/schema/keywords.h"

namespace cria::grammar {
namespace {

constexpr size_t kOperationsPerPlace = 100;

constexpr auto kDrafts = std::to_array<std::pair<std::string_view, Draft>>({
    {"http://json-schema.org/draft-03/schema", Draft::v3},
    {"http://json-schema.org/draft-04/schema", Draft::v4},
    {"http://json-schema.org/draft-06/schema", Draft::v6},
    {"http://json-schema.org/draft-07/schema", Draft::v7},
    {"https://json-schema.org/draft/2019-09/schema", Draft::v2019},
    {"https://json-schema.org/draft/2020-12/schema", Draft::v2020},
});

/// Empty unless the member is a string.
std::string_view text_under(const Place& place, std::string_view name) {
  const auto member = place.find(name);
  return member && member->is(JsonView::Kind::string) ? member->as<std::string_view>() : "";
}

std::string_view id_of(const Place& place) {
  if (place.draft <= Draft::v7 && place.find("$ref")) return "";
  return text_under(place, place.draft <= Draft::v4 ? "id" : "$id");
}

/// What comes before a URI's "#", and what comes after.
std::pair<std::string_view, std::string_view> split_fragment(std::string_view uri) {
  const size_t mark = std::min(uri.find('#'), uri.size());
  return {uri.substr(0, mark), uri.substr(std::min(mark + 1, uri.size()))};
}

/// RFC 3986's resolution of a `reference` that is not empty. Neither has a fragment.
std::string join_uris(std::string_view base, std::string_view reference) {
  const auto scheme_size = [](std::string_view uri) {
    const size_t end = uri.find_first_of(":/?");
    return end < uri.size() && uri[end] == ':' ? end + 1 : 0;
  };
  if (scheme_size(reference) > 0) return std::string(reference);
  base = base.substr(0, base.find('?'));
  if (reference.starts_with('?')) return fmt::format("{}{}", base, reference);
  size_t path_start = scheme_size(base);
  if (reference.starts_with("//"))
    return fmt::format("{}{}", base.substr(0, path_start), reference);
  const bool has_host = base.substr(path_start).starts_with("//");
  if (has_host) path_start = std::min(base.find('/', path_start + 2), base.size());
  std::filesystem::path path =
      has_host && path_start == base.size() ? "/" : base.substr(path_start);
  path.replace_filename(reference);
  return fmt::format("{}{}", base.substr(0, path_start), path.lexically_normal().native());
}

std::string decode_percents(std::string_view escaped) {
  std::string text;
  for (size_t i = 0; i < escaped.size(); ++i) {
    const std::string_view hex = escaped.substr(i + 1, 2);
    unsigned char byte = 0;
    const bool is_escape = escaped[i] == '%' &&
                           std::from_chars(hex.begin(), hex.end(), byte, 16).ptr - hex.begin() == 2;
    text += is_escape ? static_cast<char>(byte) : escaped[i];
    if (is_escape) i += 2;
  }
  return text;
}

/// A JSON pointer writes "~" as `~0` and "/" as `~1`.
std::string decode_tildes(std::string_view escaped) {
  std::string key;
  for (size_t i = 0; i < escaped.size(); ++i) {
    const std::string_view pair = escaped.substr(i, 2);
    key += pair == "~1" ? '/' : escaped[i];
    if (pair == "~0" || pair == "~1") ++i;
  }
  return key;
}

}  // namespace

std::optional<JsonView> Place::find(std::string_view name) const {
  return value.is(JsonView::Kind::object) ? value.find(name) : std::nullopt;
}

std::string Place::pointer() const {
  if (parent == nullptr) return "\"#\"";
  std::string escaped;
  for (const char byte : key.substr(0, 100)) {
    escaped += byte == '~' ? "~0" : byte == '/' ? "~1" : std::string(1, byte);
  }
  // Each key is quoted alone, so that `quote` shortens only a long key and not the whole pointer.
  std::string quoted = quote(escaped);
  quoted.erase(quoted.rfind('"'), 1);
  std::string path = parent->pointer();
  path.back() = '/';
  return path + quoted.substr(1) + '"';
}

void Place::fail(std::string_view keyword, std::string_view problem) const {
  refuse("{} at {} {}", quote(keyword), pointer(), problem);
}

Places::Places(Rules& rules, std::deque<Place>& places, JsonView root)
    : rules_(rules), places_(places) {
  add(root, nullptr, "");
}

const Place& Places::add(JsonView value, const Place* parent, std::string_view key) {
  rules_.spend(20 + key.size());
  const Place*& known = by_value_[&value.raw()];
  if (known != nullptr) return *known;
  rules_.spend(kOperationsPerPlace);
  Place& place = places_.emplace_back(Place{value, parent, std::string(key)});
  known = &place;
  if (parent != nullptr) place.draft = parent->draft;
  for (const auto& [uri, draft] : kDrafts) {
    if (split_fragment(text_under(place, "$schema")).first == uri) place.draft = draft;
  }
  const std::string_view id = split_fragment(id_of(place)).first;
  place.resource = parent == nullptr || !id.empty() ? &place : parent->resource;
  if (!id.empty()) {
    const std::string_view base = parent != nullptr ? std::string_view(parent->resource->uri) : "";
    rules_.spend(20 * (base.size() + id.size()));
    place.uri = join_uris(base, id);
  }
  return place;
}

const Place* Places::child(const Place& parent, std::string_view key) {
  std::optional<JsonView> value;
  if (parent.value.is(JsonView::Kind::object)) value = parent.value.find_including_null(key);
  if (parent.value.is(JsonView::Kind::array)) {
    const size_t index = parse_number<size_t>(key).value_or(parent.value.size());
    if (index < parent.value.size()) value = parent.value.item(index);
  }
  return value ? &add(*value, &parent, key) : nullptr;
}

std::vector<const Place*> Places::children(const Place& parent) {
  std::vector<const Place*> found;
  if (parent.value.is(JsonView::Kind::object)) {
    for (const auto& [key, value] : parent.value.members()) {
      found.push_back(&add(value, &parent, key));
    }
  } else if (parent.value.is(JsonView::Kind::array)) {
    for (const JsonView item : parent.value.items()) {
      found.push_back(&add(item, &parent, std::to_string(found.size())));
    }
  }
  return found;
}

void Places::index() {
  if (by_uri_.empty()) index_below(root());
}

void Places::index_below(const Place& schema) {
  if (schema.resource == &schema) by_uri_.emplace(schema.uri, &schema);
  if (!schema.value.is(JsonView::Kind::object)) return;
  const std::string_view dynamic = text_under(schema, "$dynamicAnchor");
  for (const std::string_view name :
       {split_fragment(id_of(schema)).second, text_under(schema, "$anchor"), dynamic}) {
    if (!name.empty()) anchors_.emplace(Anchor(schema.resource, name), &schema);
  }
  if (!dynamic.empty()) dynamic_anchors_[std::string(dynamic)].emplace(schema.resource, &schema);
  const auto recursive = schema.find("$recursiveAnchor");
  if (recursive && recursive->is(JsonView::Kind::boolean) && recursive->as<bool>() &&
      schema.resource == &schema) {
    dynamic_anchors_[""].emplace(&schema, &schema);
  }
  for (const auto& [name, value] : schema.value.members()) {
    const Nesting nesting = nesting_under(name);
    if (nesting == Nesting::none) continue;
    const Place& member = add(value, &schema, name);
    if (nesting == Nesting::by_name || value.is(JsonView::Kind::array)) {
      for (const Place* part : children(member)) index_below(*part);
    } else {
      index_below(member);
    }
  }
}

const Place* Places::follow_pointer(const Place& resource, std::string_view pointer) {
  const Place* target = &resource;
  for (size_t slash = 0; slash < pointer.size() && target != nullptr;) {
    const size_t end = std::min(pointer.find('/', slash + 1), pointer.size());
    target = child(*target, decode_tildes(pointer.substr(slash + 1, end - slash - 1)));
    slash = end;
  }
  return target;
}

const Place& Places::resolve(const Place& referrer, std::string_view keyword) {
  const std::string_view reference = text_under(referrer, keyword);
  const auto [uri, escaped] = split_fragment(reference);
  const std::string fragment = decode_percents(escaped);
  const bool is_pointer = fragment.empty() || fragment.starts_with('/');
  if (!uri.empty() || !is_pointer || keyword != "$ref") index();

  const Place* resource = referrer.resource;
  if (!uri.empty()) {
    rules_.spend(20 * (resource->uri.size() + uri.size()));
    const auto found = by_uri_.find(join_uris(resource->uri, uri));
    if (found == by_uri_.end()) {
      referrer.fail(keyword, "must point into this schema, as \"#/$defs/Name\" does");
    }
    resource = found->second;
  }
  const Anchor anchor(resource, fragment);
  const Place* target = nullptr;
  if (is_pointer) {
    target = follow_pointer(*resource, fragment);
    // Some generators give every property an id, and still point from the root.
    if (target == nullptr && uri.empty()) target = follow_pointer(root(), fragment);
  } else if (const auto found = anchors_.find(anchor); found != anchors_.end()) {
    target = found->second;
  }
  if (target == nullptr) referrer.fail(keyword, "points to nothing: " + quote(reference));
  const bool is_dynamic = keyword != "$ref" && dynamic_anchors_[fragment].contains(resource);
  return is_dynamic ? outermost(referrer, keyword, anchor) : *target;
}

/// A dynamic reference means the anchor in the first resource on the way to it. Every way starts at
/// the root.
const Place& Places::outermost(const Place& referrer, std::string_view keyword,
                               const Anchor& anchor) {
  const std::map<const Place*, const Place*>& by_resource = dynamic_anchors_[anchor.second];
  if (by_resource.contains(&root())) return *by_resource.at(&root());
  if (by_resource.size() > 1) {
    referrer.fail(keyword, "is not supported where its target depends on the way to it");
  }
  return *by_resource.at(anchor.first);
}

}  // namespace cria::grammar
