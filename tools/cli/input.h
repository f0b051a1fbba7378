#pragma once

#include <cstddef>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

namespace cria::cli {

/// A file, or standard input for "-". It may be endless, so every read has a limit. Failures throw
/// `std::system_error`.
class Input {
 public:
  enum class Found {
    text,
    too_much,  ///< The limit came first. The next read goes on from there.
    end,       ///< Of the input.
  };

  /// A stop request ends the input, even while a read waits for it.
  explicit Input(const std::string& path, std::stop_token stop = {});
  Input(const Input&) = delete;
  Input& operator=(const Input&) = delete;
  ~Input();

  /// For messages.
  [[nodiscard]] const std::string& name() const { return name_; }

  /// Sets `line` to the text up to the next newline, and drops that. The last line may lack one.
  Found read_line(std::string& line, std::size_t max_bytes);
  /// Sets `text` to all that is left.
  Found read_rest(std::string& text, std::size_t max_bytes);

  /// Whether a read has met the end. After `read_line`, that means the line had no newline.
  [[nodiscard]] bool has_ended() const { return has_ended_; }

 private:
  Found read_until(std::string_view ends, std::string& text, std::size_t max_bytes);
  bool refill();
  [[noreturn]] void fail() const;

  bool is_standard_;
  std::string name_;
  std::stop_token stop_;
  std::vector<char> block_;
  std::string_view unread_;  // of the block
  bool has_ended_ = false;
  int descriptor_;
};

/// A line of JSON without a byte-order mark, or white space at its end. A blank one is then empty.
std::string_view trim_saved_line(std::string_view line);

}  // namespace cria::cli
