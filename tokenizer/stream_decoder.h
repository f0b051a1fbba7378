#pragma once

#include <cstdint>
#include <span>
#include <string>

#include "tokenizer/tokenizer.h"

namespace cria::tokenizer {

/// Turns tokens into text as they arrive. Every piece is valid UTF-8: a character split over
/// tokens is held until it is whole, and bytes that can never be valid become U+FFFD.
class StreamDecoder {
 public:
  /// The text continues `context`, so its first piece keeps its leading space unless `context`
  /// has no text. `tokenizer` must outlive the decoder.
  explicit StreamDecoder(const Tokenizer& tokenizer, std::span<const int32_t> context = {});

  /// Before the first `push`: makes the text exactly the tokens' bytes, whatever the context.
  void keep_leading_space() { at_start_ = false; }

  /// Appends the text that `id` completes to `text`.
  void push(int32_t id, std::string& text);

  /// Appends what was held back.
  void finish(std::string& text);

 private:
  void replace(size_t bad_bytes, std::string& text) const;

  const Tokenizer* tokenizer_;
  bool at_start_;
  std::string held_;  // the start of a character: at most three bytes
};

/// The text of a whole sequence, without its special tokens.
std::string decode(const Tokenizer& tokenizer, std::span<const int32_t> ids);

}  // namespace cria::tokenizer
