#include <boost/json/basic_parser_impl.hpp>
#include <boost/json/monotonic_resource.hpp>
#include <boost/json/value_stack.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <charconv>
#include <cmath>
#include <limits>
#include <set>

#include "engine/base/json.h"
#include "engine/base/json_contents.h"
#include "engine/base/open_file.h"
#include "engine/base/utf8.h"

namespace cria {
namespace {

using boost::system::error_code;
using Piece = boost::json::string_view;

/// Whether a double would stand for another number than the one written.
bool is_long(double nearest, std::string_view spelling) {
  if (spelling.find_first_of(".eE") == std::string_view::npos) return nearest != 0;  // over 64 bits
  std::string_view digits = spelling.substr(0, spelling.find_first_of("eE"));
  const size_t first = digits.find_first_of("123456789");
  if (first == std::string_view::npos) return false;
  digits = digits.substr(first, digits.find_last_of("123456789") + 1 - first);
  return nearest == 0 || std::ssize(digits) - std::ranges::count(digits, '.') >
                             std::numeric_limits<double>::max_digits10;
}

/// The parser's handler. Boost's own would not do: it rounds decimals inexactly before version
/// 1.83, and it drops repeated keys and the digits of long numbers unseen.
class DocumentBuilder {
 public:
  // NOLINTBEGIN(readability-identifier-naming): the parser asks for these names
  static constexpr size_t max_object_size = kMaxJsonBytes;
  static constexpr size_t max_array_size = kMaxJsonBytes;
  static constexpr size_t max_key_size = kMaxJsonBytes;
  static constexpr size_t max_string_size = kMaxJsonBytes;
  // NOLINTEND(readability-identifier-naming)

  DocumentBuilder(JsonContents& contents, bool unique_keys)
      : contents_(contents), unique_keys_(unique_keys) {
    stack_.reset(contents.root.storage());
  }

  // The parser hands over a key, string or number that has escapes in pieces.
  bool on_key_part(Piece piece, size_t, error_code&) { return keep(piece); }
  bool on_string_part(Piece piece, size_t, error_code&) { return keep(piece); }
  bool on_number_part(Piece piece, error_code&) { return keep(piece); }

  bool on_key(Piece piece, size_t, error_code&) {
    const std::string_view key = whole(piece);
    if (unique_keys_ && !open_keys_.back().emplace(key).second) {
      fail(quote(key) + " is given twice");
    }
    stack_.push_key(key);
    pieces_.clear();
    return true;
  }

  bool on_string(Piece piece, size_t, error_code&) {
    stack_.push_string(whole(piece));
    return count_value();
  }

  bool on_double(double estimate, Piece piece, error_code&) {
    const std::string_view spelling = whole(piece);
    double nearest = 0;  // which is right if the number is too small for a double
    const auto status = std::from_chars(spelling.begin(), spelling.end(), nearest).ec;
    if (status != std::errc() && std::fabs(estimate) > 1) fail("a number is out of range");
    if (is_long(nearest, spelling)) {
      // Values move until the document is whole, so for now a NaN carries the spelling's index.
      stack_.push_double(std::bit_cast<double>(kQuietNan | long_numbers_.size()));
      long_numbers_.emplace_back(nearest, spelling);
    } else {
      stack_.push_double(nearest);
    }
    return count_value();
  }

  bool on_int64(int64_t value, Piece, error_code&) {
    stack_.push_int64(value);
    return count_value();
  }

  bool on_uint64(uint64_t value, Piece, error_code&) {
    stack_.push_uint64(value);
    return count_value();
  }

  bool on_bool(bool value, error_code&) {
    stack_.push_bool(value);
    return count_value();
  }

  bool on_null(error_code&) {
    stack_.push_null();
    return count_value();
  }

  bool on_array_end(size_t size, error_code&) {
    stack_.push_array(size);
    return count_value();
  }

  bool on_object_begin(error_code&) {
    open_keys_.emplace_back();
    return true;
  }

  bool on_object_end(size_t size, error_code&) {
    open_keys_.pop_back();
    stack_.push_object(size);
    return count_value();
  }

  bool on_document_end(error_code&) {
    contents_.root = stack_.release();
    if (!long_numbers_.empty()) settle_long_numbers(contents_.root);
    return true;
  }

  static bool on_document_begin(error_code&) { return true; }
  static bool on_array_begin(error_code&) { return true; }
  static bool on_comment_part(Piece, error_code&) { return true; }
  static bool on_comment(Piece, error_code&) { return true; }

  [[noreturn]] void fail(const std::string& problem) const {
    throw Error(contents_.code, contents_.with_source(problem));
  }

 private:
  static constexpr uint64_t kQuietNan = 0x7FF8'0000'0000'0000;

  bool keep(Piece piece) {
    pieces_.append(piece.data(), piece.size());
    return true;
  }

  std::string_view whole(Piece last) {
    if (pieces_.empty()) return {last.data(), last.size()};
    keep(last);
    return pieces_;
  }

  bool count_value() {
    pieces_.clear();
    if (++values_ > kMaxJsonValues) {
      fail(fmt::format("the JSON holds more than {} values", kMaxJsonValues));
    }
    return true;
  }

  void settle_long_numbers(boost::json::value& value) {
    if (value.is_array()) {
      for (boost::json::value& item : value.get_array()) settle_long_numbers(item);
    } else if (value.is_object()) {
      for (auto& member : value.get_object()) settle_long_numbers(member.value());
    } else if (value.is_double() && std::isnan(value.get_double())) {
      const uint64_t index = std::bit_cast<uint64_t>(value.get_double()) ^ kQuietNan;
      value = long_numbers_[index].first;
      contents_.long_numbers[&value] = std::move(long_numbers_[index].second);
    }
  }

  JsonContents& contents_;
  bool unique_keys_;
  boost::json::value_stack stack_;
  std::string pieces_;
  size_t values_ = 0;
  std::vector<std::set<std::string>> open_keys_;  // of each object that has not ended
  std::vector<std::pair<double, std::string>> long_numbers_;
};

std::string describe_failure(std::string_view text, size_t offset, const error_code& error,
                             size_t max_depth) {
  if (error == boost::json::error::too_deep) {
    return fmt::format("the JSON nests deeper than {} levels", max_depth);
  }
  if (text.find('\0') != std::string_view::npos) {
    return "invalid JSON: it holds a NUL byte (is it UTF-16 rather than UTF-8?)";
  }
  if (error == boost::json::error::incomplete) return "invalid JSON: it ends early";
  // A JavaScript client sends half a pair when it cuts a string inside an emoji. For a first half
  // with no escape after it, Boost reports only a syntax error.
  const std::string_view before = text.substr(offset - std::min<size_t>(offset, 6), 4);
  const bool has_half_pair = error == boost::json::error::illegal_leading_surrogate ||
                             error == boost::json::error::illegal_trailing_surrogate ||
                             ((before.starts_with("\\ud") || before.starts_with("\\uD")) &&
                              before.find_first_of("89abAB", 3) == 3);
  return fmt::format("invalid JSON at byte {}{}", offset,
                     has_half_pair ? ": a UTF-16 surrogate lacks its other half" : "");
}

/// Python writes `Infinity` and `NaN`, which JSON lacks. The first becomes a number that is as
/// long, so that errors keep their offsets. The second becomes a string, so that it is refused
/// wherever a number is read.
std::string without_python_numbers(std::string text) {
  constexpr std::pair<std::string_view, std::string_view> kStandIns[] = {{"Infinity", "1.00e308"},
                                                                         {"NaN", R"("NaN")"}};
  std::string replaced;
  size_t copied = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (text[i] == '\\') ++i;
    } else {
      for (const auto& [name, stand_in] : kStandIns) {
        if (text[i] != name.front() || text.compare(i, name.size(), name) != 0) continue;
        replaced.append(text, copied, i - copied).append(stand_in);
        copied = i + name.size();
        i = copied - 1;
        break;
      }
    }
  }
  if (copied == 0) return text;
  return replaced.append(text, copied);
}

}  // namespace

JsonDocument::JsonDocument(std::string_view text, ErrorCode code, std::string source,
                           RepeatedKeys repeated_keys, size_t max_depth) {
  // A document never changes, so its memory can come in a few large blocks and go all at once.
  const auto memory = boost::json::make_shared_resource<boost::json::monotonic_resource>();
  const auto contents = std::make_shared<JsonContents>(
      JsonContents{.root = boost::json::value(memory), .code = code, .source = std::move(source)});
  boost::json::parse_options options;
  options.max_depth = max_depth;
  boost::json::basic_parser<DocumentBuilder> parser(options, *contents,
                                                    repeated_keys == RepeatedKeys::refuse);
  if (text.size() > kMaxJsonBytes) {
    parser.handler().fail(fmt::format("the JSON is larger than {} MiB", kMaxJsonBytes >> 20));
  }
  size_t offset = text.size() - without_byte_order_mark(text).size();
  error_code error;
  offset += parser.write_some(/*more=*/false, text.data() + offset, text.size() - offset, error);
  if (error || offset < text.size()) {
    parser.handler().fail(describe_failure(text, offset, error, max_depth));
  }
  contents_ = contents;
}

JsonDocument JsonDocument::read(const std::filesystem::path& path) {
  return of_file(read_whole_file(path, kMaxJsonBytes), path.string());
}

JsonDocument JsonDocument::of_file(std::string contents, std::string source) {
  return {without_python_numbers(std::move(contents)), ErrorCode::invalid_checkpoint,
          std::move(source), RepeatedKeys::keep_last};
}

JsonView JsonDocument::root() const& { return {*contents_, contents_->root}; }

}  // namespace cria
