#include "tokenizer/chat/jinja/printing.h"

#include <utf8proc.h>

#include <algorithm>
#include <cmath>

#include "tokenizer/chat/jinja/operators.h"
#include "tokenizer/chat/jinja/strings.h"
#include "tokenizer/unicode.h"

namespace cria::chat {
namespace {

using enum Value::Kind;

std::string spell_real(double number) {
  if (std::isnan(number)) return "nan";
  const std::string digits = fmt::format("{}", number);
  return digits.find_first_of(".en") == std::string::npos ? digits + ".0" : digits;
}

bool is_printable(char32_t character) {
  const auto category = utf8proc_category(static_cast<utf8proc_int32_t>(character));
  return character == ' ' || (category != UTF8PROC_CATEGORY_CN && category < UTF8PROC_CATEGORY_ZS);
}

/// Writes a value as JSON if it has a style, else as Python's `repr` does.
class Writer {
 public:
  Writer(Text& out, const JsonStyle* json, Budget& budget)
      : out_(out), json_(json), budget_(budget) {}

  void write(const Value& value, int level = 0) {
    budget_.spend(Budget::kOperation);
    if (value.is(string)) return write_string(value.text());
    if (value.is(dict)) return write_dict(value.dict(), level);
    if (!value.is(list) && !value.is(tuple)) return out_.append(spell(value));

    const Items& items = value.items();
    const bool round = value.is(tuple) && json_ == nullptr;
    out_.append(round ? "(" : "[");
    for (size_t i = 0; i < items.size(); ++i) {
      start_item(i, level);
      write(items[i], level + 1);
    }
    if (!items.empty()) start_line(level);
    out_.append(!round ? "]" : items.size() == 1 ? ",)" : ")");
  }

 private:
  [[nodiscard]] std::string spell(const Value& value) const {
    if (value.is(integer)) return std::to_string(value.integer());
    if (!value.spelling().empty()) {
      budget_.spend(value.spelling().size());
      return std::string(value.spelling());
    }
    if (json_ == nullptr) {
      if (value.is(real)) return spell_real(value.real());
      if (value.is(boolean)) return value.is_true() ? "True" : "False";
      if (value.is(none)) return "None";
      if (value.is(undefined)) return "Undefined";
      throw unsupported("printing " + value.describe());
    }
    if (value.is(boolean)) return value.is_true() ? "true" : "false";
    if (value.is(none)) return "null";
    if (!value.is(real)) fail("cannot write {} as JSON", value.describe());
    const double number = value.real();
    if (std::isfinite(number)) return spell_real(number);
    return std::isnan(number) ? "NaN" : number > 0 ? "Infinity" : "-Infinity";
  }

  void write_dict(const Dict& members, int level) {
    std::vector<Dict::Entry> entries = members.entries();
    if (json_ != nullptr && json_->sort_keys) sort_by_first(entries, false, budget_);
    out_.append("{");
    for (size_t i = 0; i < entries.size(); ++i) {
      const auto& [key, value] = entries[i];
      start_item(i, level);
      write(json_ == nullptr || key.is(string) ? key : Text(spell(key)));
      out_.append(json_ != nullptr ? json_->colon : Text(": "));
      write(value, level + 1);
    }
    if (!entries.empty()) start_line(level);
    out_.append("}");
  }

  void start_item(size_t index, int level) {
    if (index > 0) out_.append(json_ != nullptr ? json_->comma : Text(", "));
    start_line(level + 1);
  }

  void start_line(int level) {
    if (json_ == nullptr || !json_->indent) return;
    budget_.spend(level * Budget::kCharacter);
    out_.append("\n");
    for (int i = 0; i < level; ++i) out_.append(*json_->indent);
  }

  void write_string(const Text& text) {
    budget_.spend(text.size() * Budget::kCharacter);
    const std::string_view bytes = text.view();
    const auto holds = [&](char c) { return bytes.find(c) != std::string::npos; };
    const char quote = json_ != nullptr || (holds('\'') && !holds('"')) ? '"' : '\'';
    out_.append({&quote, 1});
    size_t written = 0;
    for (size_t offset = 0; offset < bytes.size();) {
      const size_t start = offset;
      const std::string escape = escape_of(next_character(bytes, offset), quote);
      if (escape.empty()) continue;
      out_.append(text, written, start);
      out_.append(escape, text.author_at(start));
      written = offset;
    }
    out_.append(text, written, bytes.size());
    out_.append({&quote, 1});
  }

  /// Empty for a character that stands for itself.
  [[nodiscard]] std::string escape_of(uint32_t code, char quote) const {
    if (code == '\\' || std::cmp_equal(code, +quote)) return {'\\', static_cast<char>(code)};
    if (code >= ' ' && code < 0x7F) return {};
    if (code == '\n') return "\\n";
    if (code == '\r') return "\\r";
    if (code == '\t') return "\\t";
    if (json_ == nullptr) {
      if (is_printable(code)) return {};
      if (code <= 0xFF) return fmt::format("\\x{:02x}", code);
      return code <= 0xFFFF ? fmt::format("\\u{:04x}", code) : fmt::format("\\U{:08x}", code);
    }
    if (code == '\b') return "\\b";
    if (code == '\f') return "\\f";
    if (code >= ' ' && !json_->ensure_ascii) return {};
    if (code <= 0xFFFF) return fmt::format("\\u{:04x}", code);
    return fmt::format("\\u{:04x}\\u{:04x}", 0xD7C0 + (code >> 10), 0xDC00 + (code & 0x3FF));
  }

  Text& out_;
  const JsonStyle* json_;
  Budget& budget_;
};

const Value& field_of(const Call& call, std::string_view field, size_t& next) {
  for (const auto& [name, value] : call.keywords) {
    call.budget.spend(Budget::kCharacter);
    if (name.text().view() == field) return value;
  }
  const std::optional<size_t> index = field.empty() ? next++ : index_in(field);
  if (!index) throw unsupported("the format field " + quote(field));
  if (*index >= call.positional.size()) fail("the format has more fields than there are values");
  return call.positional[*index];
}

}  // namespace

void print(const Value& value, Text& out, Budget& budget) {
  if (value.is(string)) {
    budget.spend(value.text().footprint());
    out.append(value.text());
  } else if (!value.is(undefined) && !value.is_no_content()) {
    Writer(out, nullptr, budget).write(value);
  }
}

Text to_text(const Value& value, Budget& budget) {
  Text text;
  print(value, text, budget);
  return text;
}

Text to_markup(const Value& value, Budget& budget) {
  constexpr std::pair<std::string_view, std::string_view> kEntities[] = {
      {"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"'", "&#39;"}, {"\"", "&#34;"}};
  Text text = to_text(value, budget);
  if (value.is_markup()) return text;
  for (const auto& [character, entity] : kEntities) {
    budget.spend(text.footprint());
    text = replace(text, Text(character), Text(entity), -1, budget);
  }
  return text;
}

Text to_json(const Value& value, const JsonStyle& style, Budget& budget) {
  Text text;
  Writer(text, &style, budget).write(value);
  return text;
}

Text format_percent(const Text& pattern, const Items& values, Budget& budget) {
  const std::string_view bytes = pattern.view();
  Text out;
  size_t used = 0;
  size_t start = 0;
  for (size_t at = 0; (at = bytes.find('%', start)) != std::string::npos; start = at + 2) {
    budget.spend(Budget::kOperation);
    const std::string_view field = bytes.substr(at, 2);
    out.append(pattern, start, field == "%%" ? at + 1 : at);
    if (field == "%%") continue;
    if (field != "%s" && field != "%d") throw unsupported("a format other than %s, %d and %%");
    if (used == values.size()) fail("the format has more fields than there are values");
    const Value& value = values[used++];
    print(field == "%d" ? whole_part(value) : value, out, budget);
  }
  if (used < values.size()) fail("the format has fewer fields than there are values");
  out.append(pattern, start, bytes.size());
  return out;
}

Text format_braces(const Call& call) {
  const Text& pattern = call.self.text();
  const std::string_view bytes = pattern.view();
  Text out;
  size_t next = 0;
  size_t start = 0;
  for (size_t at = 0; (at = bytes.find_first_of("{}", start)) != std::string::npos;) {
    call.budget.spend(Budget::kOperation);
    const bool doubled = at + 1 < bytes.size() && bytes[at + 1] == bytes[at];
    const size_t end = doubled ? at + 1 : bytes.find('}', at);
    if (end == at || end == std::string::npos) fail("the format has a lone {}", bytes[at]);
    out.append(pattern, start, doubled ? at + 1 : at);
    if (!doubled) print(field_of(call, bytes.substr(at + 1, end - at - 1), next), out, call.budget);
    start = end + 1;
  }
  out.append(pattern, start, bytes.size());
  return out;
}

}  // namespace cria::chat
