#include "tokenizer/readers/json_file.h"

#include <fmt/format.h>

#include <algorithm>

#include "tokenizer/readers/loading.h"

namespace cria::tokenizer {
namespace {

using Kind = JsonTree::Kind;

std::string path_step(std::string_view key) {
  const bool plain =
      !key.empty() && key.size() < 32 &&
      std::ranges::all_of(key, [](char c) { return (c >= 'a' && c <= 'z') || c == '_'; });
  return plain ? "." + std::string(key) : "[" + quote(key) + "]";
}

// Searching for the place after a failure spares every value from carrying its own.
std::string path_to(const JsonTree::Node* target, const JsonTree& tree) {
  std::string path;
  for (const JsonTree::Node* node = tree.nodes.data(); node != target;) {
    const bool in_object = node->kind == Kind::object;
    int index = 0;
    for (++node; node + node->span <= target; node += node->span) ++index;
    path += in_object ? path_step(tree.view(node->key)) : fmt::format("[{}]", index);
  }
  return path;
}

}  // namespace

std::string read_json_text(const std::filesystem::path& path) {
  constexpr std::string_view kInfinity = "Infinity";
  std::string text = read_contents(path);
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (text[i] == '\\') ++i;
    } else if (text[i] == 'I' && std::string_view(text).substr(i).starts_with(kInfinity)) {
      text.replace(i, kInfinity.size(), "1.00e308");  // as long, so errors keep their offsets
    }
  }
  return text;
}

JsonFile::JsonFile(const std::filesystem::path& path) : tree_(read_json_text(path)) {}

void JsonValue::require(Kind kind, const char* complaint) const {
  if (node_->kind != kind) reject(complaint);
}

template <class Visit>
void JsonValue::for_each_child(const Visit& visit) const {
  for (const auto* child = node_ + 1; child != node_ + node_->span; child += child->span) {
    visit(tree_->view(child->key), JsonValue(*tree_, *child));
  }
}

std::optional<JsonValue> JsonValue::find(std::string_view key) const {
  require(Kind::object, "must be an object");
  std::optional<JsonValue> found;
  for_each_child([&](std::string_view name, JsonValue member) {
    if (name == key) found = member;
  });
  return found && found->node_->kind != Kind::null ? found : std::nullopt;
}

JsonValue JsonValue::at(std::string_view key) const {
  const auto member = find(key);
  if (!member) reject("lacks " + quote(key));
  return *member;
}

bool JsonValue::flag(std::string_view key, bool when_absent) const {
  const auto member = find(key);
  return member ? member->boolean() : when_absent;
}

bool JsonValue::is_object() const { return node_->kind == Kind::object; }

bool JsonValue::is_string() const { return node_->kind == Kind::string; }

std::string_view JsonValue::string() const {
  require(Kind::string, "must be a string");
  return tree_->view(node_->string);
}

bool JsonValue::boolean() const {
  require(Kind::boolean, "must be true or false");
  return node_->number != 0;
}

double JsonValue::number() const {
  if (node_->kind != Kind::whole) require(Kind::real, "must be a number");
  return node_->number;
}

int32_t JsonValue::id(int32_t limit) const {
  if (node_->kind != Kind::whole || node_->number >= limit) {
    reject(fmt::format("must be an id from 0 to {}", limit - 1));
  }
  return static_cast<int32_t>(node_->number);
}

std::vector<JsonValue> JsonValue::elements() const {
  require(Kind::array, "must be an array");
  std::vector<JsonValue> elements;
  for_each_child([&](std::string_view, JsonValue element) { elements.push_back(element); });
  return elements;
}

std::vector<std::pair<std::string_view, JsonValue>> JsonValue::members() const {
  require(Kind::object, "must be an object");
  std::vector<std::pair<std::string_view, JsonValue>> members;
  for_each_child(
      [&](std::string_view key, JsonValue member) { members.emplace_back(key, member); });
  return members;
}

void JsonValue::reject(const std::string& complaint) const {
  std::string place = path_to(node_, *tree_);
  if (place.starts_with('.')) place.erase(0, 1);
  throw_damaged(fmt::format("{} {}", place.empty() ? "the top level" : place, complaint));
}

}  // namespace cria::tokenizer
