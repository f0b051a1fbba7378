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

  // Before the first `push`.
  /// Overrules the context. If false, the text is exactly the tokens' bytes.
  void set_drops_leading_space(bool drops) { at_start_ = drops; }
  void set_skips_special_tokens(bool skips) { skips_special_tokens_ = skips; }

  /// Appends the text that `id` completes to `text`.
  void push(int32_t id, std::string& text);

  /// Appends what was held back.
  void finish(std::string& text);

 private:
  void replace(size_t bad_bytes, std::string& text) const;

  const Tokenizer* tokenizer_;
  bool at_start_;
  bool skips_special_tokens_ = true;
  std::string held_;  // the start of a character: at most three bytes
};

/// The text of a whole sequence.
std::string decode(const Tokenizer& tokenizer, std::span<const int32_t> ids,
                   bool skip_special_tokens = true);

}  // namespace cria::tokenizer
