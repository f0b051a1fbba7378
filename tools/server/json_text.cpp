#include "tools/server/json_text.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <set>

#include "cria/json.h"
#include "tools/server/http.h"

namespace cria::server {
namespace {

using Members = std::vector<std::pair<std::string, Json>>;

constexpr int kMaxDepth = 64;  // as in cria's parser
// Of the body's own keys, messages or prompts, each of which takes far more memory than its text.
constexpr size_t kMaxMembers = 65536;

std::string quote(std::string_view string, bool only_ascii) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(string, is_plain)) return fmt::format("\"{}\"", string);
  return nlohmann::json(string).dump(-1, ' ', only_ascii, nlohmann::json::error_handler_t::replace);
}

/// Cuts an object or an array into the texts of its values.
class Splitter final : public nlohmann::json_sax<nlohmann::json> {
 public:
  Members members;

  bool null() override { return write("null"); }
  bool boolean(bool value) override { return write(value ? "true" : "false"); }
  bool number_integer(int64_t value) override { return write(std::to_string(value)); }
  bool number_unsigned(uint64_t value) override { return write(std::to_string(value)); }
  bool number_float(double, const std::string& spelling) override { return write(spelling); }
  bool string(std::string& value) override { return write(quote(value, false)); }
  bool binary(binary_t&) override { return false; }
  bool start_object(size_t) override { return open("{"); }
  bool start_array(size_t) override { return open("["); }
  bool end_object() override { return close('}'); }
  bool end_array() override { return close(']'); }
  bool parse_error(size_t, const std::string&, const nlohmann::json::exception&) override {
    return false;
  }

  bool key(std::string& name) override {
    if (depth_ > 1) return write(quote(name, false) + ':');
    key_ = std::move(name);
    return true;
  }

 private:
  bool write(std::string_view token) {
    if (!value_.empty() && std::strchr("{[:", value_.back()) == nullptr) value_ += ',';
    value_ += token;
    return flush();
  }

  bool open(std::string_view bracket) {
    ++depth_;
    return depth_ == 1 || (depth_ <= kMaxDepth && write(bracket));
  }

  bool close(char bracket) {
    if (--depth_ == 0) return true;
    value_ += bracket;
    return flush();
  }

  bool flush() {
    if (depth_ != 1) return true;
    if (members.size() == kMaxMembers) {
      throw Error(ErrorCode::invalid_request,
                  fmt::format("the request has over {} keys, messages or prompts", kMaxMembers));
    }
    members.emplace_back(key_, Json::from_text(std::exchange(value_, {})));
    return true;
  }

  int depth_ = 0;
  std::string key_;
  std::string value_;
};

/// Throws if `text` is not JSON that starts with `bracket`.
Members split(std::string_view text, char bracket) {
  const size_t start = text.find_first_not_of(" \t\r\n", text.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  Splitter splitter;
  // The parser would take a NUL for the end of the text.
  if (start < text.size() && text[start] == bracket && text.find('\0') == std::string_view::npos &&
      nlohmann::json::sax_parse(text, &splitter)) {
    return std::move(splitter.members);
  }
  json::parse_request(text);  // fails too, and says why
  throw Error(ErrorCode::invalid_request, "invalid JSON");
}

template <class Number>
std::optional<Number> read_number(const Json& value) {
  Number number = 0;
  const char* const last = value.text().data() + value.text().size();
  const auto [end, error] = std::from_chars(value.text().data(), last, number);
  return error == std::errc() && end == last ? std::optional(number) : std::nullopt;
}

}  // namespace

Json::Json(std::string_view string) : text_(quote(string, true)) {}

Json Json::from_text(std::string text) {
  Json value;
  value.text_ = std::move(text);
  return value;
}

Json Json::object(std::initializer_list<std::pair<std::string_view, Json>> members) {
  Json object = from_text("{}");
  for (const auto& [key, value] : members) object.add(key, value);
  return object;
}

Json Json::array(std::initializer_list<Json> items) {
  Json array = from_text("[]");
  for (const Json& item : items) array.push(item);
  return array;
}

void Json::append(std::string_view prefix, const Json& value) {
  const char bracket = text_.back();
  text_.pop_back();
  if (text_.size() > 1) text_ += ',';
  text_.append(prefix).append(value.text_) += bracket;
}

Json& Json::add(std::string_view key, const Json& value) {
  append(quote(key, true) + ':', value);
  return *this;
}

Json& Json::push(const Json& item) {
  append("", item);
  return *this;
}

std::vector<Json> Json::items() const {
  std::vector<Json> items;
  for (auto& [key, item] : split(text_, '[')) items.push_back(std::move(item));
  return items;
}

Fields::Fields(std::string_view text, std::string name) : name_(std::move(name)) {
  if (!name_.empty() && !text.starts_with('{')) {
    throw HttpError(400, "invalid_request", name_ + " must be an object", name_);
  }
  members_ = split(text, '{');
  std::set<std::string_view> keys;
  for (const auto& [key, value] : members_) {
    if (!keys.insert(key).second) fail(key, "is given twice");
  }
}

const Json& Fields::peek(std::string_view key) const {
  static const Json absent;
  const auto found = std::ranges::find(members_, key, &Members::value_type::first);
  return found == members_.end() ? absent : found->second;
}

Json Fields::take(std::string_view key) {
  const auto found = std::ranges::find(members_, key, &Members::value_type::first);
  if (found == members_.end()) return {};
  Json value = std::move(found->second);
  members_.erase(found);
  return value;
}

std::optional<bool> Fields::take_bool(std::string_view key) {
  const Json value = take(key);
  if (value.is_null()) return std::nullopt;
  if (value != Json(true) && value != Json(false)) fail(key, "must be true or false");
  return value == Json(true);
}

std::optional<double> Fields::take_number(std::string_view key) {
  const Json value = take(key);
  const std::optional<double> number = read_number<double>(value);
  if (!number && !value.is_null()) fail(key, "must be a number");
  return number;
}

std::optional<int64_t> Fields::take_integer(std::string_view key) {
  const Json value = take(key);
  if (value.is_null()) return std::nullopt;
  if (const std::optional<int64_t> whole = read_number<int64_t>(value)) return whole;
  // Programs that have only one type of number write 64.0.
  const std::optional<double> real = read_number<double>(value);
  if (!real || *real != std::trunc(*real) || std::fabs(*real) > 0x1p53) {
    fail(key, "must be a whole number");
  }
  return static_cast<int64_t>(*real);
}

std::optional<std::string> Fields::take_string(std::string_view key) {
  const Json value = take(key);
  if (value.is_null()) return std::nullopt;
  if (!value.text().starts_with('"')) fail(key, "must be a string");
  return nlohmann::json::parse(value.text()).get<std::string>();
}

Fields Fields::take_object(std::string_view key) {
  const Json value = take(key);
  return Fields(value.is_null() ? "{}" : value.text(), path_of(key));
}

void Fields::ignore(std::initializer_list<std::string_view> keys) {
  for (const std::string_view key : keys) take(key);
}

void Fields::refuse(std::string_view key, std::initializer_list<Json> harmless) {
  const Json value = take(key);
  if (value.is_null() || value == Json("") || value == Json::array()) return;
  const std::optional<double> number = read_number<double>(value);
  for (const Json& other : harmless) {
    if (value == other || (number && number == read_number<double>(other))) return;
  }
  const std::string exception =
      harmless.size() > 0 ? ", except as " + harmless.begin()->text() : "";
  throw HttpError(400, "unsupported_parameter",
                  fmt::format("{} is not supported{}", path_of(key), exception), path_of(key));
}

void Fields::refuse_the_rest() const {
  for (const auto& [key, value] : members_) {
    if (!value.is_null()) fail(key, "is an unknown key");
  }
}

std::string Fields::path_of(std::string_view key) const {
  return fmt::format("{}{}{}", name_, name_.empty() ? "" : ".", key.substr(0, 80));
}

void Fields::fail(std::string_view key, std::string_view problem) const {
  throw HttpError(400, "invalid_request", fmt::format("{} {}", path_of(key), problem),
                  path_of(key));
}

void Fields::set(std::string_view key, Json value) {
  take(key);
  members_.emplace_back(key, std::move(value));
}

void Fields::translate(std::string_view source, std::string_view key, Json value) {
  if (has(key)) fail(source, fmt::format("and {} cannot both be given", key));
  set(key, std::move(value));
}

void Fields::merge(Fields other) {
  drop_nulls();
  other.drop_nulls();
  for (auto& member : other.members_) members_.push_back(std::move(member));
}

void Fields::drop_nulls() {
  std::erase_if(members_, [](const auto& member) { return member.second.is_null(); });
}

Json Fields::json() const {
  Json object = Json::object();
  for (const auto& [key, value] : members_) object.add(key, value);
  return object;
}

}  // namespace cria::server
