#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

namespace cria::tokenizer {

/// The bytes [begin, end) of a text.
struct Range {
  size_t begin;
  size_t end;
};

/// The special tokens around a prompt.
struct PromptAffixes {
  std::vector<int32_t> before;
  std::vector<int32_t> after;
};

/// Turns text into token ids, and ids into bytes. Immutable, so any thread may use it.
class Tokenizer {
 public:
  virtual ~Tokenizer() = default;

  /// `add_special_tokens` adds what the tokenizer puts around a prompt, such as BOS.
  /// Throws `Error`, naming the byte offset, if `text` is not UTF-8.
  [[nodiscard]] virtual std::vector<int32_t> encode(std::string_view text,
                                                    bool add_special_tokens) const = 0;

  /// What `add_special_tokens` adds.
  [[nodiscard]] virtual PromptAffixes affixes() const { return {}; }

  /// Encodes a rendered chat as `encode(text, false)` does, but keeps its messages from forging
  /// added tokens (those that are found whole in the text, such as `<|im_start|>`). The ranges in
  /// `plain` give none. Those in `trusted` may give one such as `<think>`, but no special token and
  /// none that marks a turn. The default suits a tokenizer with no added tokens.
  [[nodiscard]] virtual std::vector<int32_t> encode_rendered(
      std::string_view text, [[maybe_unused]] std::span<const Range> plain,
      [[maybe_unused]] std::span<const Range> trusted) const {
    return encode(text, false);
  }

  /// No added token comes from `text`, and none is put around it.
  [[nodiscard]] std::vector<int32_t> encode_plain(std::string_view text) const {
    const Range whole{0, text.size()};
    return encode_rendered(text, {&whole, 1}, {});
  }

  /// One past the highest id. Ids below it may still be unassigned.
  [[nodiscard]] virtual int32_t size() const = 0;
  [[nodiscard]] virtual bool contains(int32_t id) const = 0;

  /// Whether `id` is a marker, such as BOS or the start of a turn, rather than text.
  [[nodiscard]] virtual bool is_special([[maybe_unused]] int32_t id) const { return false; }

  /// What `id` adds to decoded text, which may be part of a character. Empty for special tokens
  /// and for ids that the tokenizer lacks.
  [[nodiscard]] virtual std::string_view bytes(int32_t id) const = 0;

  /// As bytes(id), except that a special token is spelt as a prompt would spell it.
  [[nodiscard]] virtual std::string_view spelling(int32_t id) const { return bytes(id); }

  /// What `id` adds in place of bytes(id) if no text comes before it.
  [[nodiscard]] virtual std::string_view opening_bytes(int32_t id) const {
    const std::string_view all = bytes(id);
    return all.substr(adds_leading_space() && all.starts_with(' ') ? 1 : 0);
  }

  /// Whether encoding puts a space before the text, which decoding then has to remove.
  [[nodiscard]] virtual bool adds_leading_space() const = 0;

  /// Whether an unfinished character decodes to one U+FFFD a byte, rather than to one in all.
  [[nodiscard]] virtual bool replaces_each_byte() const { return false; }
};

}  // namespace cria::tokenizer
