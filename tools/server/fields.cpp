#include "tools/server/fields.h"

#include <algorithm>
#include <set>

#include "engine/base/json_writer.h"
#include "engine/base/request_id.h"
#include "engine/base/utf8.h"
#include "tools/server/message.h"

namespace cria::server {
namespace {

/// Each key, message or prompt takes far more memory than its text.
void limit_members(size_t count) {
  constexpr size_t kMaxMembers = 65536;
  if (count <= kMaxMembers) return;
  throw Error(ErrorCode::invalid_request,
              fmt::format("the request has over {} keys, messages or prompts", kMaxMembers));
}

template <class Members>
auto find_member(Members& members, std::string_view key) {
  return std::ranges::find_if(members, [&](const auto& member) { return member.first == key; });
}

/// Unlike Boost's comparison, this takes 1.0 for 1.
bool equals(const JsonView& given, const boost::json::value& value) {
  if (given.is_number() && value.is_number())
    return given.as<double>() == value.to_number<double>();
  return given.raw() == value;
}

}  // namespace

JsonDocument parse_body(std::string_view body) {
  require_utf8(body, "the request");
  return {body, ErrorCode::invalid_request};
}

std::vector<JsonView> items_of(const JsonView& array) {
  if (array.is(JsonView::Kind::array)) limit_members(array.raw().get_array().size());
  return array.items();
}

std::vector<std::pair<std::string_view, JsonView>> members_of(const JsonView& object) {
  if (!object.is(JsonView::Kind::object)) object.reject("must be an object");
  limit_members(object.size());
  return object.members();
}

void refuse_type(const JsonView& object, std::string_view reason) {
  const JsonView type = object.at("type");
  throw HttpError(400, "unsupported_parameter",
                  fmt::format("{} {} is not supported: {}", type.path(),
                              quote(type.as<std::string_view>()), reason),
                  type.path());
}

Fields::Fields(const std::optional<JsonView>& object, std::string name) : name_(std::move(name)) {
  if (object) given_ = members_of(*object);
}

bool Fields::has(std::string_view key) const {
  return peek(key) || find_member(set_, key) != set_.end();
}

std::optional<JsonView> Fields::peek(std::string_view key) const {
  const auto found = find_member(given_, key);
  if (found == given_.end() || found->second.is(JsonView::Kind::null)) return std::nullopt;
  return found->second;
}

bool Fields::holds(std::string_view key, const boost::json::value& value) const {
  const std::optional<JsonView> given = peek(key);
  return given && equals(*given, value);
}

std::optional<JsonView> Fields::take(std::string_view key) {
  const std::optional<JsonView> value = peek(key);
  if (const auto found = find_member(given_, key); found != given_.end()) given_.erase(found);
  return value;
}

std::optional<Json> Fields::take_id() {
  if (!take("id")) return std::nullopt;
  std::string id = json::id_as_written(body_);
  if (id.size() > kMaxIdBytes) fail("id", fmt::format("is longer than {} bytes", kMaxIdBytes));
  return Json::verbatim(std::move(id));
}

void Fields::ignore(std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) take(key);
}

void Fields::ignore_all_but(std::span<const std::string> keys) {
  std::erase_if(given_, [&](const auto& member) {
    return !std::binary_search(keys.begin(), keys.end(), member.first);
  });
}

void Fields::refuse(std::string_view key, std::initializer_list<boost::json::value> harmless) {
  const std::optional<JsonView> given = take(key);
  const auto is_given = [&](const boost::json::value& value) { return equals(*given, value); };
  if (!given || is_given("") || is_given(boost::json::array()) || is_given(boost::json::object()))
    return;
  if (std::ranges::any_of(harmless, is_given)) return;
  const std::string exception =
      harmless.size() > 0 ? ", except as " + write_json(*harmless.begin()) : "";
  throw HttpError(400, "unsupported_parameter",
                  fmt::format("{} is not supported{}", path_of(key), exception), path_of(key));
}

void Fields::refuse_the_rest() const {
  for (const auto& [key, value] : given_) {
    if (!value.is(JsonView::Kind::null)) fail(key, "is an unknown key");
  }
}

std::string Fields::path_of(std::string_view key) const {
  return fmt::format("{}{}{}", name_, name_.empty() ? "" : ".", key.substr(0, 80));
}

void Fields::fail(std::string_view key, std::string_view problem) const {
  throw Error(ErrorCode::invalid_request, fmt::format("{} {}", path_of(key), problem),
              path_of(key));
}

void Fields::set(std::string_view key, Json value) {
  take(key);
  if (const auto found = find_member(set_, key); found != set_.end()) set_.erase(found);
  set_.emplace_back(key, std::move(value));
}

void Fields::translate(std::string_view source, std::string_view key, Json value) {
  if (has(key)) fail(source, fmt::format("and {} cannot both be given", key));
  set(key, std::move(value));
}

void Fields::rename(std::string_view source, std::string_view key) {
  const std::optional<JsonView> value = take(source);
  if (!value || holds(key, value->raw())) return;
  if (has(key)) fail(source, fmt::format("and {} cannot differ", key));
  take(key);  // a null
  given_.emplace_back(key, *value);
}

void Fields::merge(Fields other) {
  drop_nulls();
  other.drop_nulls();
  std::set<std::string_view> replaced;
  for (const auto& [key, value] : other.given_) replaced.insert(key);
  for (const auto& [key, value] : other.set_) replaced.insert(key);
  std::erase_if(given_, [&](const auto& member) { return replaced.contains(member.first); });
  given_.insert(given_.end(), other.given_.begin(), other.given_.end());
  for (auto& member : other.set_) set_.push_back(std::move(member));
}

void Fields::drop_nulls() {
  std::erase_if(given_, [](const auto& member) { return member.second.is(JsonView::Kind::null); });
}

Json Fields::json() const {
  Json object = Json::object();
  for (const auto& [key, value] : given_) object.add(key, value);
  for (const auto& [key, value] : set_) object.add(key, value);
  return object;
}

}  // namespace cria::server
