#include "engine/base/json_object.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <cmath>
#include <set>
#include <type_traits>
#include <utility>

#include "engine/base/open_file.h"

namespace cria {
namespace {

using Json = nlohmann::json;

// Printing and copying JSON recurse, so depth is bounded where it comes in.
constexpr size_t kMaxDepth = 64;
constexpr size_t kMaxFileBytes = size_t{64} << 20;

std::string excerpt(const Json& value) {
  constexpr size_t kLongest = 80;
  std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true, Json::error_handler_t::replace);
  if (text.size() > kLongest) text = text.substr(0, kLongest) + "...";
  return text;
}

std::string prefixed(const std::string& source, std::string_view problem) {
  return source.empty() ? std::string(problem) : fmt::format("{}: {}", source, problem);
}

/// Goes through the text before anything is built, to find what the parser would let through or
/// describe badly. Its callback interface could, but takes quadratic time on wide objects.
class Screen final : public nlohmann::json_sax<Json> {
 public:
  explicit Screen(bool unique_keys) : unique_keys_(unique_keys) {}

  std::string problem;

  bool start_object(size_t) override { return enter(); }
  bool start_array(size_t) override { return enter(); }
  bool end_object() override { return leave(); }
  bool end_array() override { return leave(); }

  bool key(std::string& name) override {
    if (unique_keys_ && !keys_.back().insert(name).second)
      problem = quote(name) + " is given twice";
    return problem.empty();
  }

  bool parse_error(size_t, const std::string&, const Json::exception& error) override {
    // The library's text starts with its own tag and ends by quoting input of any length.
    std::string_view cause = error.what();
    cause.remove_prefix(cause.find(' ') + 1);
    problem = fmt::format("invalid JSON: {:.200}", cause.substr(0, cause.find("; last read")));
    return false;
  }

  bool null() override { return true; }
  bool boolean(bool) override { return true; }
  bool number_integer(int64_t) override { return true; }
  bool number_unsigned(uint64_t) override { return true; }
  bool number_float(double, const std::string&) override { return true; }
  bool string(std::string&) override { return true; }
  bool binary(Json::binary_t&) override { return true; }

 private:
  bool enter() {
    keys_.emplace_back();
    if (keys_.size() > kMaxDepth) problem = fmt::format("JSON nests deeper than {}", kMaxDepth);
    return problem.empty();
  }

  bool leave() {
    keys_.pop_back();
    return true;
  }

  bool unique_keys_;
  std::vector<std::set<std::string>> keys_;  // of each value that is open
};

template <class T>
struct Reader {
  static constexpr const char* kExpected =
      std::is_signed_v<T> ? "a 32-bit whole number" : "a whole number from 0 to 2^64 - 1";
  static std::optional<T> read(const Json& value) {
    const auto narrowed = [](auto wide) {
      return std::in_range<T>(wide) ? std::optional(static_cast<T>(wide)) : std::nullopt;
    };
    if (value.is_number_unsigned()) return narrowed(value.get<uint64_t>());
    if (value.is_number_integer()) return narrowed(value.get<int64_t>());
    if (!value.is_number_float()) return std::nullopt;
    // Programs that have only one type of number write 64.0.
    const auto real = value.get<double>();
    if (real != std::trunc(real) || std::fabs(real) > 0x1p53) return std::nullopt;
    return narrowed(static_cast<int64_t>(real));
  }
};

template <>
struct Reader<bool> {
  static constexpr const char* kExpected = "true or false";
  static std::optional<bool> read(const Json& value) {
    return value.is_boolean() ? std::optional(value.get<bool>()) : std::nullopt;
  }
};

template <>
struct Reader<double> {
  static constexpr const char* kExpected = "a number";
  static std::optional<double> read(const Json& value) {
    return value.is_number() ? std::optional(value.get<double>()) : std::nullopt;
  }
};

template <>
struct Reader<std::string> {
  static constexpr const char* kExpected = "a string";
  static std::optional<std::string> read(const Json& value) {
    return value.is_string() ? std::optional(value.get<std::string>()) : std::nullopt;
  }
};

template <class T>
void read_into(const JsonObject& object, const std::string& name, const Json& value, T& out) {
  std::optional<T> read = Reader<T>::read(value);
  if (!read) {
    object.fail(fmt::format("{} must be {}, got {}", name, Reader<T>::kExpected, excerpt(value)));
  }
  out = *std::move(read);
}

template <class T>
void read_into(const JsonObject& object, const std::string& name, const Json& value,
               std::vector<T>& out) {
  if (!value.is_array()) return read_into(object, name, value, out.emplace_back());
  const std::string item_name = "each item of " + name;
  for (const Json& item : value) read_into(object, item_name, item, out.emplace_back());
}

/// Takes a whole string, or else one character, off the front of valid JSON text.
std::string_view take_piece(std::string_view& json) {
  size_t size = 1;
  if (json.front() == '"') {
    while (json.at(size) != '"') size += json[size] == '\\' ? 2 : 1;
    ++size;
  }
  const std::string_view piece = json.substr(0, size);
  json.remove_prefix(size);
  return piece;
}

}  // namespace

JsonObject::JsonObject(std::shared_ptr<const Json> value, std::string source, ErrorCode code)
    : value_(std::move(value)), source_(std::move(source)), code_(code) {
  if (!value_->is_object()) fail("expected a JSON object, got " + excerpt(*value_));
}

JsonObject JsonObject::parse(std::string_view text, std::string source, ErrorCode code,
                             bool unique_keys) {
  Screen screen(unique_keys);
  // The parser would take a NUL for the end of the text.
  if (text.find('\0') != std::string_view::npos) {
    screen.problem = "invalid JSON: it holds a NUL byte (is it UTF-16 rather than UTF-8?)";
  } else if (Json::sax_parse(text, &screen)) {
    return {std::make_shared<const Json>(Json::parse(text)), std::move(source), code};
  }
  throw Error(code, prefixed(source, screen.problem));
}

JsonObject JsonObject::read(const std::filesystem::path& path) {
  const OpenFile file(path);
  if (file.size() > kMaxFileBytes) {
    throw Error(ErrorCode::invalid_checkpoint,
                fmt::format("{} is larger than {} MiB", path.string(), kMaxFileBytes >> 20));
  }
  // Of a key given twice, transformers takes the last.
  return parse(file.text(0, file.size()), path.string(), ErrorCode::invalid_checkpoint,
               /*unique_keys=*/false);
}

const Json* JsonObject::find_raw(const std::string& key) const {
  const auto found = value_->find(key);
  return found == value_->end() || found->is_null() ? nullptr : &*found;
}

template <class T>
std::optional<T> JsonObject::find(const std::string& key) const {
  const Json* value = find_raw(key);
  if (value == nullptr) return std::nullopt;
  T out{};
  read_into(*this, key, *value, out);
  return out;
}

template std::optional<bool> JsonObject::find(const std::string&) const;
template std::optional<int> JsonObject::find(const std::string&) const;
template std::optional<uint64_t> JsonObject::find(const std::string&) const;
template std::optional<double> JsonObject::find(const std::string&) const;
template std::optional<std::string> JsonObject::find(const std::string&) const;
template std::optional<std::vector<int>> JsonObject::find(const std::string&) const;
template std::optional<std::vector<uint64_t>> JsonObject::find(const std::string&) const;
template std::optional<std::vector<std::string>> JsonObject::find(const std::string&) const;

std::optional<JsonObject> JsonObject::find_object(const std::string& key) const {
  const Json* value = find_raw(key);
  if (value == nullptr) return std::nullopt;
  return JsonObject({value_, value}, prefixed(source_, quote(key)), code_);
}

std::vector<std::string> JsonObject::keys() const {
  std::vector<std::string> names;
  for (const auto& item : value_->items()) names.push_back(item.key());
  return names;
}

void JsonObject::fail(std::string_view problem) const {
  throw Error(code_, prefixed(source_, problem));
}

void JsonObject::fail_unsupported(std::string_view problem) const {
  throw Error(ErrorCode::unsupported, prefixed(source_, problem));
}

std::string compact_json(std::string_view json) {
  std::string compact;
  while (!json.empty()) {
    const std::string_view piece = take_piece(json);
    if (piece.find_first_not_of(" \t\r\n") == 0) compact += piece;
  }
  return compact;
}

std::string member_as_written(std::string_view object, std::string_view key) {
  std::string_view last_string;
  std::string_view value;  // from its start to the object's end, once the key has been met
  for (int depth = 0; !object.empty();) {
    const std::string_view rest = object;
    const std::string_view piece = take_piece(object);
    if (depth == 1 && !value.empty() && (piece == "," || piece == "}")) {
      return compact_json(value.substr(0, value.size() - rest.size()));
    }
    if (depth == 1 && piece == ":" && Json::parse(last_string) == std::string(key)) value = object;
    if (piece.front() == '"') last_string = piece;
    if (piece == "{" || piece == "[") ++depth;
    if (piece == "}" || piece == "]") --depth;
  }
  return {};
}

}  // namespace cria
