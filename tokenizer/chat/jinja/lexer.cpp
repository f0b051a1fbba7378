#include "tokenizer/chat/jinja/lexer.h"

#include <algorithm>
#include <charconv>

#include "engine/base/saved_text.h"
#include "tokenizer/chat/jinja/strings.h"
#include "tokenizer/unicode.h"

namespace cria::chat {
namespace {

constexpr size_t kNowhere = std::string_view::npos;

bool is_digit(char c) { return c >= '0' && c <= '9'; }

bool is_in_word(char c) {
  return is_digit(c) || c == '_' || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

class Lexer {
  using enum Lexeme::Kind;

 public:
  explicit Lexer(std::string_view source) : source_(source) {}

  std::vector<Lexeme> run() && {
    for (size_t tag = find_tag(0); tag != kNowhere; tag = find_tag(offset_)) {
      const char type = source_[tag + 1];
      open_tag(tag);
      if (type == '#') {
        skip_comment();
      } else if (const size_t close = find_close_of("raw", tag); close != kNowhere) {
        read_raw(close);
      } else {
        read_tag(type);
      }
    }
    add(text, rest());
    move_to(source_.size());
    add(end, "");
    return std::move(lexemes_);
  }

 private:
  [[nodiscard]] char at(size_t offset) const {
    return offset < source_.size() ? source_[offset] : 0;
  }
  [[nodiscard]] std::string_view rest() const { return source_.substr(offset_); }
  [[nodiscard]] bool is_sign(size_t offset) const { return at(offset) == '-' || at(offset) == '+'; }

  [[nodiscard]] size_t after_spaces(size_t offset) const {
    return offset + stripped(source_.substr(offset), Side::left).begin;
  }

  void move_to(size_t offset) {
    line_ +=
        static_cast<int>(std::count(source_.begin() + offset_, source_.begin() + offset, '\n'));
    offset_ = offset;
  }

  void add(Lexeme::Kind kind, std::string_view spelling) {
    if (kind != text || !spelling.empty()) lexemes_.push_back({kind, std::string(spelling), line_});
  }

  void take(Lexeme::Kind kind, size_t size) {
    add(kind, rest().substr(0, size));
    move_to(offset_ + size);
  }

  [[nodiscard]] size_t find_tag(size_t from) const {
    size_t tag = source_.find('{', from);
    while (tag != kNowhere && at(tag + 1) != '{' && at(tag + 1) != '%' && at(tag + 1) != '#') {
      tag = source_.find('{', tag + 1);
    }
    return tag;
  }

  /// If the tag is a block of just this word, where its closing mark starts.
  [[nodiscard]] size_t find_close_of(std::string_view name, size_t tag) const {
    if (at(tag + 1) != '%') return kNowhere;
    const size_t start = after_spaces(tag + (is_sign(tag + 2) ? 3 : 2));
    if (!source_.substr(start).starts_with(name)) return kNowhere;
    const size_t close = after_spaces(start + name.size());
    return source_.substr(close + (is_sign(close) ? 1 : 0)).starts_with("%}") ? close : kNowhere;
  }

  /// Adds the text before the tag, and moves past the opening mark.
  void open_tag(size_t tag) {
    std::string_view before = source_.substr(offset_, tag - offset_);
    const size_t last_word_end = stripped(before, Side::right).end;
    if (at(tag + 2) == '-') {
      before = before.substr(0, last_word_end);
    } else if (at(tag + 2) != '+' && at(tag + 1) != '{') {
      const size_t line_start = before.rfind('\n') + 1;
      const bool starts_line = line_start > 0 || offset_ == 0 || source_[offset_ - 1] == '\n';
      if (starts_line && last_word_end <= line_start) before = before.substr(0, line_start);
    }
    add(text, before);
    move_to(tag + (is_sign(tag + 2) ? 3 : 2));
  }

  /// Moves past a closing mark, and the white space that it removes.
  void close_tag(size_t close, bool trims_newline) {
    const size_t after = close + (is_sign(close) ? 3 : 2);
    if (at(close) == '-') return move_to(after_spaces(after));
    move_to(trims_newline && at(close) != '+' && at(after) == '\n' ? after + 1 : after);
  }

  void skip_comment() {
    const size_t close = source_.find("#}", offset_);
    if (close == kNowhere) throw syntax_error(line_, "a comment is never closed");
    close_tag(close > offset_ && is_sign(close - 1) ? close - 1 : close, true);
  }

  void read_raw(size_t first_close) {
    close_tag(first_close, false);
    for (size_t tag = find_tag(offset_); tag != kNowhere; tag = find_tag(tag + 1)) {
      if (const size_t close = find_close_of("endraw", tag); close != kNowhere) {
        open_tag(tag);
        return close_tag(close, true);
      }
    }
    throw syntax_error(line_, "a raw block is never closed");
  }

  void read_tag(char type) {
    const int first_line = line_;
    const bool is_block = type == '%';
    add(is_block ? start_block : start_print, is_block ? "{%" : "{{");
    const std::string_view mark = is_block ? "%}" : "}}";
    // Inside a dict, "}}" ends two dicts rather than the tag.
    for (int braces = 0;;) {
      move_to(after_spaces(offset_));
      if (rest().empty()) throw syntax_error(first_line, "a tag is never closed");
      const char first = at(offset_);
      const size_t sign = first == '-' || (first == '+' && is_block) ? 1 : 0;
      if (braces == 0 && rest().substr(sign).starts_with(mark)) break;
      braces += first == '{' ? 1 : first == '}' && braces > 0 ? -1 : 0;
      read_lexeme(first);
    }
    add(end_tag, mark);
    close_tag(offset_, is_block);
  }

  void read_lexeme(char first) {
    if (first == '"' || first == '\'') return read_string(first);
    if (is_digit(first)) return read_number();
    if (is_in_word(first)) {
      size_t size = 1;
      while (is_in_word(at(offset_ + size))) ++size;
      if (size > kMaxNameBytes) throw syntax_error(line_, "a name is too long");
      return take(word, size);
    }
    for (const std::string_view pair : {"//", "**", "==", "!=", "<=", ">="}) {
      if (rest().starts_with(pair)) return take(symbol, 2);
    }
    if (std::string_view("+-*/%~[](){}<>=.:|,").find(first) != kNowhere) return take(symbol, 1);
    const std::string_view character = rest().substr(0, scan_utf8(rest()).size);
    throw syntax_error(line_, "unexpected " + quote(character));
  }

  void read_number() {
    const auto after_digits = [&](size_t offset) {
      while (is_digit(at(offset)) || (at(offset) == '_' && is_digit(at(offset + 1)))) ++offset;
      return offset;
    };
    const size_t whole_end = after_digits(offset_);
    size_t stop = whole_end;
    // In `rows.0.1`, both are subscripts.
    if (source_[offset_ - 1] != '.') {
      if (at(stop) == '.' && is_digit(at(stop + 1))) stop = after_digits(stop + 1);
      const size_t exponent = stop + (is_sign(stop + 1) ? 2 : 1);
      if ((at(stop) | ' ') == 'e' && is_digit(at(exponent))) stop = after_digits(exponent);
    }
    take(stop == whole_end ? integer : real, stop - offset_);
    std::erase(lexemes_.back().spelling, '_');
  }

  void read_string(char quote) {
    std::string value;
    size_t offset = offset_ + 1;
    while (at(offset) != quote) {
      if (offset >= source_.size()) throw syntax_error(line_, "a string is never closed");
      if (at(offset) == '\\') {
        offset = read_escape(offset + 1, value);
      } else {
        value += source_[offset++];
      }
    }
    add(string, value);
    move_to(offset + 1);
  }

  /// `offset` is just past the backslash. Returns the offset past the escape.
  size_t read_escape(size_t offset, std::string& value) const {
    const char type = at(offset);
    if (type == '\n') return offset + 1;
    if (const size_t place = std::string_view("\\'\"abfnrtv").find(type); place != kNowhere) {
      value += "\\'\"\a\b\f\n\r\t\v"[place];
      return offset + 1;
    }
    if (type == 'N') throw at_line(line_, unsupported("the escape \\N"));
    const bool octal = type >= '0' && type <= '7';
    const size_t size = octal ? 3 : type == 'x' ? 2 : type == 'u' ? 4 : type == 'U' ? 8 : 0;
    if (size == 0) {
      value += '\\';
      return offset;
    }
    const std::string_view digits = source_.substr(octal ? offset : offset + 1, size);
    uint32_t code = 0;
    const char* stop =
        std::from_chars(digits.data(), digits.data() + digits.size(), code, octal ? 8 : 16).ptr;
    const bool complete = octal || std::cmp_equal(stop - digits.data(), size);
    if (!complete || code > 0x10FFFF || (code >= 0xD800 && code <= 0xDFFF)) {
      throw syntax_error(line_, fmt::format("a \\{} escape does not give a character", type));
    }
    tokenizer::append_utf8(code, value);
    return stop - source_.data();
  }

  std::string_view source_;
  size_t offset_ = 0;
  int line_ = 1;
  std::vector<Lexeme> lexemes_;
};

}  // namespace

std::vector<Lexeme> lex(std::string_view source) {
  if (source.size() > kMaxTemplateBytes) {
    throw unsupported(fmt::format("a template of more than {} MiB", kMaxTemplateBytes >> 20));
  }
  std::string clean = clean_saved_text(source, ErrorCode::invalid_checkpoint);
  std::ranges::replace(clean, '\r', '\n');  // as in Jinja
  if (clean.ends_with('\n')) clean.pop_back();
  return Lexer(clean).run();
}

}  // namespace cria::chat
