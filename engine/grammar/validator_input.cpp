#include "engine/grammar/validator_input.h"

#include <utility>
#include <vector>

namespace cria::grammar {
namespace {

using chat::Value;
using Json = nlohmann::json;

/// Stops at a repeated key, of which readers keep just one.
class Reader final : public nlohmann::json_sax<Json> {
 public:
  explicit Reader(Json& root) : next_(&root) {}

  bool null() override { return add(nullptr); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool number_float(double value, const std::string&) override { return add(value); }
  bool string(std::string& text) override { return add(std::move(text)); }
  bool binary(Json::binary_t&) override { return false; }
  bool start_array(size_t) override { return open(Json::array()); }
  bool start_object(size_t) override { return open(Json::object()); }
  bool end_array() override { return close(); }
  bool end_object() override { return close(); }
  bool parse_error(size_t, const std::string&, const Json::exception&) override { return false; }

  bool number_unsigned(uint64_t value) override {
    // valijson would read a larger one as negative.
    return std::in_range<int64_t>(value) ? add(value) : add(static_cast<double>(value));
  }

  bool key(std::string& name) override {
    const auto [member, is_new] = open_.back()->emplace(swap_nul(name), nullptr);
    next_ = &*member;
    return is_new;
  }

 private:
  bool add(Json value) {
    if (!open_.empty() && open_.back()->is_array()) next_ = &open_.back()->emplace_back();
    *next_ = std::move(value);
    return true;
  }

  bool open(Json empty) {
    add(std::move(empty));
    open_.push_back(next_);
    return true;
  }

  bool close() {
    open_.pop_back();
    return true;
  }

  Json* next_;
  std::vector<Json*> open_;
};

}  // namespace

std::string swap_nul(std::string_view key) {
  std::string swapped(key);
  for (char& byte : swapped) byte = byte == '\0' ? '\xFF' : byte == '\xFF' ? '\0' : byte;
  return swapped;
}

Json to_document(const Value& value) {
  if (value.is(Value::Kind::dict)) {
    Json object = Json::object();
    for (const auto& [key, item] : value.dict().entries()) {
      object[swap_nul(key.text().view())] = to_document(item);
    }
    return object;
  }
  if (value.has_items()) {
    Json array = Json::array();
    for (const Value& item : value.items()) array.push_back(to_document(item));
    return array;
  }
  if (value.is(Value::Kind::string)) return value.text().view();
  if (value.is(Value::Kind::boolean)) return value.is_true();
  return value.is_number() ? Json(value.real()) : Json();
}

std::optional<Json> read_document(std::string_view text) {
  Json document;
  Reader reader(document);
  if (!Json::sax_parse(text, &reader)) return std::nullopt;
  return std::optional<Json>(std::in_place, std::move(document));
}

}  // namespace cria::grammar
