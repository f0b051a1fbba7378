#include "tokenizer/chat/jinja/read_json.h"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <limits>

namespace cria::chat {
namespace {

using Json = nlohmann::json;

/// Whether a double would stand for another number than the one written.
bool is_long(double nearest, std::string_view spelling) {
  if (spelling.find_first_of(".eE") == std::string_view::npos) return true;  // beyond 64 bits
  std::string_view digits = spelling.substr(0, spelling.find_first_of("eE"));
  const size_t first = digits.find_first_of("123456789");
  if (first == std::string_view::npos) return false;
  digits = digits.substr(first, digits.find_last_of("123456789") + 1 - first);
  return nearest == 0 || std::ssize(digits) - std::ranges::count(digits, '.') >
                             std::numeric_limits<double>::max_digits10;
}

class Builder final : public nlohmann::json_sax<Json> {
 public:
  Builder(Author author, Budget& budget) : author_(author), budget_(budget) {}

  [[nodiscard]] const Value& root() const { return open_.front().front(); }

  bool null() override { return add(Value::none()); }
  bool boolean(bool value) override { return add(value); }
  bool number_integer(int64_t value) override { return add(value); }
  bool string(std::string& text) override { return add(Text(text, author_)); }
  bool key(std::string& name) override { return string(name); }
  bool binary(Json::binary_t&) override { return false; }
  bool start_array(size_t) override { return open(); }
  bool start_object(size_t) override { return open(); }
  bool end_array() override { return add(close()); }

  bool number_unsigned(uint64_t value) override {
    if (std::in_range<int64_t>(value)) return add(value);
    return add(Value::long_number(static_cast<double>(value), std::to_string(value)));
  }

  bool number_float(double value, const std::string& text) override {
    // The parser hands over the decimal point of the program's locale.
    std::string spelling = text;
    const size_t point = spelling.find_first_not_of("+-0123456789eE");
    if (point != std::string::npos) spelling[point] = '.';
    return add(is_long(value, spelling) ? Value::long_number(value, std::move(spelling)) : value);
  }

  bool end_object() override {
    const Items keys_and_values = close();
    Dict members;
    for (size_t i = 0; i < keys_and_values.size(); i += 2) {
      members.set(keys_and_values[i], keys_and_values[i + 1]);
    }
    return add(std::move(members));
  }

  bool parse_error(size_t position, const std::string&, const Json::exception&) override {
    fail("not valid JSON at byte {}", position - 1);
  }

 private:
  bool add(Value value) {
    budget_.spend(4 * Budget::kStep + (value.is(Value::Kind::string) ? value.text().size() : 0));
    open_.back().push_back(std::move(value));
    return true;
  }

  bool open() {
    if (open_.size() > kMaxNesting) fail("the JSON nests deeper than {} levels", kMaxNesting);
    open_.emplace_back();
    return true;
  }

  Items close() {
    Items items = std::move(open_.back());
    open_.pop_back();
    return items;
  }

  Author author_;
  Budget& budget_;
  std::vector<Items> open_{1};  // the root's place, then each array or object that is being read
};

}  // namespace

Value read_json(std::string_view text, Author author, Budget& budget) {
  // The parser would take a NUL for the end of the text.
  if (const size_t nul = text.find('\0'); nul != std::string_view::npos) {
    fail("not valid JSON at byte {}", nul);
  }
  Builder builder(author, budget);
  Json::sax_parse(text, &builder);
  return builder.root();
}

}  // namespace cria::chat
