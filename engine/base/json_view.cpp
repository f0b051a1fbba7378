#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <type_traits>

#include "engine/base/json.h"
#include "engine/base/json_contents.h"
#include "engine/base/json_writer.h"
#include "engine/base/utf8.h"

namespace cria {
namespace {

using Kind = JsonView::Kind;

std::string path_to_member(std::string object_path, std::string_view key) {
  const auto is_plain = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9') || c == '_';
  };
  if (key.empty() || key.size() > 64 || !std::ranges::all_of(key, is_plain)) {
    return fmt::format("{}[{}]", object_path, quote(key));
  }
  if (!object_path.empty()) object_path += '.';
  return object_path.append(key);
}

/// Fills `route` with the index of each member or item on the way to `target`.
bool find_route(const boost::json::value& from, const boost::json::value* target,
                std::vector<size_t>& route) {
  if (&from == target) return true;
  if (!from.is_structured()) return false;
  const size_t size = from.is_array() ? from.get_array().size() : from.get_object().size();
  route.push_back(0);
  for (size_t i = 0; i < size; ++i) {
    route.back() = i;
    const auto& child =
        from.is_array() ? from.get_array()[i] : from.get_object().begin()[i].value();
    if (find_route(child, target, route)) return true;
  }
  route.pop_back();
  return false;
}

[[noreturn]] void throw_at(const JsonContents& document, const std::string& path, ErrorCode code,
                           const std::string& message) {
  const bool is_file = document.code == ErrorCode::invalid_checkpoint;
  throw Error(code, document.with_source(message), is_file ? "" : path);
}

[[noreturn]] void reject_type(const JsonView& value, std::string_view description) {
  constexpr size_t kLongest = 80;
  std::string excerpt = value.text();
  if (excerpt.size() > kLongest) {
    size_t size = kLongest;
    while (is_continuation(excerpt[size])) --size;
    excerpt = excerpt.substr(0, size) + "...";
  }
  value.reject(fmt::format("must be {}, got {}", description, excerpt));
}

template <class T>
std::optional<T> to_integer(const boost::json::value& value) {
  const auto narrowed = [](auto wide) {
    return std::in_range<T>(wide) ? std::optional(static_cast<T>(wide)) : std::nullopt;
  };
  if (value.is_int64()) return narrowed(value.get_int64());
  if (value.is_uint64()) return narrowed(value.get_uint64());
  if (!value.is_double()) return std::nullopt;
  // Programs that have only one type of number write 64.0.
  const double real = value.get_double();
  if (real != std::trunc(real) || std::fabs(real) > 0x1p53) return std::nullopt;
  return narrowed(static_cast<int64_t>(real));
}

}  // namespace

Kind JsonView::kind() const {
  if (value_->is_string()) return Kind::string;
  if (value_->is_object()) return Kind::object;
  if (value_->is_array()) return Kind::array;
  if (value_->is_number()) return value_->is_double() ? Kind::real : Kind::integer;
  return value_->is_bool() ? Kind::boolean : Kind::null;
}

void JsonView::require_kind(Kind wanted, std::string_view description) const {
  if (!is(wanted)) reject_type(*this, description);
}

template <class T>
T JsonView::as() const {
  if constexpr (std::is_same_v<T, bool>) {
    require_kind(Kind::boolean, "true or false");
    return value_->get_bool();
  } else if constexpr (std::is_integral_v<T>) {
    if (const std::optional<T> integer = to_integer<T>(*value_)) return *integer;
    reject_type(*this, std::is_signed_v<T> ? fmt::format("a {}-bit whole number", 8 * sizeof(T))
                                           : "a whole number from 0 to 2^64 - 1");
  } else if constexpr (std::is_same_v<T, double>) {
    if (!is_number()) reject_type(*this, "a number");
    return value_->to_number<double>();
  } else if constexpr (std::is_convertible_v<T, std::string_view>) {
    require_kind(Kind::string, "a string");
    return T(value_->get_string().data(), value_->get_string().size());
  } else {
    using Item = typename T::value_type;
    if (!is(Kind::array)) return {as<Item>()};
    T list;
    list.reserve(value_->get_array().size());
    for (const auto& item : value_->get_array()) {
      list.push_back(JsonView(*document_, item).as<Item>());
    }
    return list;
  }
}

template bool JsonView::as() const;
template int JsonView::as() const;
template int64_t JsonView::as() const;
template uint64_t JsonView::as() const;
template double JsonView::as() const;
template std::string JsonView::as() const;
template std::string_view JsonView::as() const;
template std::vector<int> JsonView::as() const;
template std::vector<uint64_t> JsonView::as() const;
template std::vector<double> JsonView::as() const;
template std::vector<std::string> JsonView::as() const;

std::optional<JsonView> JsonView::find(std::string_view key) const {
  const std::optional<JsonView> member = find_including_null(key);
  return member && member->is(Kind::null) ? std::nullopt : member;
}

std::optional<JsonView> JsonView::find_including_null(std::string_view key) const {
  require_kind(Kind::object, "a JSON object");
  const boost::json::value* member = value_->get_object().if_contains(key);
  if (member == nullptr) return std::nullopt;
  return JsonView(*document_, *member);
}

JsonView JsonView::at(std::string_view key) const {
  if (const std::optional<JsonView> member = find(key)) return *member;
  const std::string place = path_to_member(path(), key);
  throw_at(*document_, place, document_->code, place + " is missing");
}

std::vector<std::pair<std::string_view, JsonView>> JsonView::members() const {
  require_kind(Kind::object, "a JSON object");
  std::vector<std::pair<std::string_view, JsonView>> members;
  members.reserve(value_->get_object().size());
  for (const auto& member : value_->get_object()) {
    members.emplace_back(member.key(), JsonView(*document_, member.value()));
  }
  return members;
}

size_t JsonView::size() const {
  if (is(Kind::object)) return value_->get_object().size();
  require_kind(Kind::array, "an array");
  return value_->get_array().size();
}

JsonView JsonView::item(size_t index) const {
  require_kind(Kind::array, "an array");
  return {*document_, value_->get_array().at(index)};
}

std::vector<JsonView> JsonView::items() const {
  require_kind(Kind::array, "an array");
  std::vector<JsonView> items;
  items.reserve(value_->get_array().size());
  for (const auto& item : value_->get_array()) items.push_back(JsonView(*document_, item));
  return items;
}

std::string_view JsonView::long_number() const {
  const auto found = document_->long_numbers.find(value_);
  return found == document_->long_numbers.end() ? std::string_view() : found->second;
}

std::string JsonView::text() const { return write_json(*value_, document_->long_numbers); }

std::string JsonView::path() const {
  std::vector<size_t> route;
  find_route(document_->root, value_, route);
  std::string path;
  const boost::json::value* value = &document_->root;
  for (const size_t index : route) {
    if (value->is_array()) {
      path += fmt::format("[{}]", index);
      value = &value->get_array()[index];
    } else {
      const auto& member = value->get_object().begin()[index];
      path = path_to_member(std::move(path), member.key());
      value = &member.value();
    }
  }
  return path;
}

void JsonView::reject(std::string_view complaint) const {
  const std::string place = path();
  throw_at(*document_, place, document_->code,
           fmt::format("{} {}", place.empty() ? "the top level" : place, complaint));
}

void JsonView::fail(std::string_view problem) const {
  const std::string place = path();
  throw_at(*document_, place, document_->code,
           fmt::format("{}{}{}", place, place.empty() ? "" : ": ", problem));
}

void JsonView::fail_unsupported(std::string_view problem) const {
  const std::string place = path();
  throw_at(*document_, place, ErrorCode::unsupported,
           fmt::format("{}{}{}", place, place.empty() ? "" : ": ", problem));
}

}  // namespace cria
