#include "tokenizer/json_file.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "tokenizer/loading.h"

namespace cria::tokenizer {
namespace {

using nlohmann::json;

constexpr int kMaxDepth = 64;

std::string path_step(const std::string& key) {
  const bool plain =
      !key.empty() && key.size() < 32 &&
      std::ranges::all_of(key, [](char c) { return (c >= 'a' && c <= 'z') || c == '_'; });
  return plain ? "." + key : "[" + quote(key) + "]";
}

// Searching for the place after a failure spares every value from carrying its own.
std::optional<std::string> path_to(const json& target, const json& from) {
  if (&from == &target) return "";
  if (!from.is_structured()) return std::nullopt;
  for (auto child = from.begin(); child != from.end(); ++child) {
    if (const auto rest = path_to(target, *child)) {
      if (from.is_object()) return path_step(child.key()) + *rest;
      return fmt::format("[{}]{}", child - from.begin(), *rest);
    }
  }
  return std::nullopt;
}

}  // namespace

// Runs before the parser, which would allocate for every level. The parser's own callback could
// count levels, but takes quadratic time on an array of objects.
std::string read_json_text(const std::filesystem::path& path) {
  constexpr std::string_view kInfinity = "Infinity";
  std::string text = read_contents(path);
  int depth = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (c == '\\') ++i;
    } else if (c == '[' || c == '{') {
      if (++depth > kMaxDepth) throw_damaged(fmt::format("nested over {} levels deep", kMaxDepth));
    } else if (c == ']' || c == '}') {
      --depth;
    } else if (c == 'I' && std::string_view(text).substr(i).starts_with(kInfinity)) {
      text.replace(i, kInfinity.size(), "1.00e308");  // as long, so errors keep their offsets
    }
  }
  return text;
}

JsonFile::JsonFile(const std::filesystem::path& path) {
  const std::string text = read_json_text(path);
  try {
    root_ = std::make_shared<const json>(json::parse(text));
  } catch (const json::parse_error& error) {
    // The parser's message quotes the input, at any length.
    if (error.byte > text.size()) throw_damaged("the JSON ends early; the file is truncated");
    throw_damaged(fmt::format("not valid JSON at byte {}", error.byte - 1));
  } catch (const json::out_of_range&) {
    throw_damaged("a number is out of range");
  }
}

std::optional<JsonValue> JsonValue::find(std::string_view key) const {
  if (!value_->is_object()) reject("must be an object");
  const auto member = value_->find(key);
  if (member == value_->end() || member->is_null()) return std::nullopt;
  return JsonValue(*root_, *member);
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

bool JsonValue::is_object() const { return value_->is_object(); }

bool JsonValue::is_string() const { return value_->is_string(); }

std::string_view JsonValue::string() const {
  if (!is_string()) reject("must be a string");
  return value_->get_ref<const std::string&>();
}

bool JsonValue::boolean() const {
  if (!value_->is_boolean()) reject("must be true or false");
  return value_->get<bool>();
}

double JsonValue::number() const {
  if (!value_->is_number()) reject("must be a number");
  return value_->get<double>();
}

int32_t JsonValue::id(int32_t limit) const {
  if (!value_->is_number_unsigned() || std::cmp_greater_equal(value_->get<uint64_t>(), limit)) {
    reject(fmt::format("must be an id from 0 to {}", limit - 1));
  }
  return value_->get<int32_t>();
}

std::vector<JsonValue> JsonValue::elements() const {
  if (!value_->is_array()) reject("must be an array");
  std::vector<JsonValue> elements;
  elements.reserve(value_->size());
  for (const json& element : *value_) elements.emplace_back(*root_, element);
  return elements;
}

std::vector<std::pair<std::string_view, JsonValue>> JsonValue::members() const {
  if (!value_->is_object()) reject("must be an object");
  std::vector<std::pair<std::string_view, JsonValue>> members;
  members.reserve(value_->size());
  for (const auto& [key, value] : value_->get_ref<const json::object_t&>()) {
    members.emplace_back(key, JsonValue(*root_, value));
  }
  return members;
}

void JsonValue::reject(const std::string& complaint) const {
  std::string place = path_to(*value_, *root_).value();
  if (place.starts_with('.')) place.erase(0, 1);
  throw_damaged(fmt::format("{} {}", place.empty() ? "the top level" : place, complaint));
}

}  // namespace cria::tokenizer
