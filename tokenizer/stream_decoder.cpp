#include "tokenizer/stream_decoder.h"

#include <algorithm>

#include "tokenizer/unicode.h"

namespace cria::tokenizer {

StreamDecoder::StreamDecoder(const Tokenizer& tokenizer, std::span<const int32_t> context)
    : tokenizer_(&tokenizer),
      at_start_(
          std::ranges::all_of(context, [&](int32_t id) { return tokenizer.bytes(id).empty(); })) {}

void StreamDecoder::push(int32_t id, std::string& text) {
  std::string_view bytes = tokenizer_->bytes(id);
  if (!bytes.empty()) {
    if (at_start_) bytes = tokenizer_->opening_bytes(id);
  } else {
    if (!skips_special_tokens_) bytes = tokenizer_->spelling(id);
    if (bytes.empty()) return;
  }
  at_start_ = false;

  const auto is_ascii = [](unsigned char byte) { return byte < 0x80; };
  if (held_.empty() && std::ranges::all_of(bytes, is_ascii)) {
    text += bytes;
    return;
  }
  held_ += bytes;
  std::string_view rest = held_;
  while (!rest.empty()) {
    const auto [kind, size] = scan_utf8(rest);
    if (kind == Utf8Prefix::Kind::unfinished) break;
    if (kind == Utf8Prefix::Kind::character) {
      text += rest.substr(0, size);
    } else {
      replace(size, text);
    }
    rest.remove_prefix(size);
  }
  held_.erase(0, held_.size() - rest.size());
}

void StreamDecoder::finish(std::string& text) {
  if (!held_.empty()) replace(held_.size(), text);
  held_.clear();
}

void StreamDecoder::replace(size_t bad_bytes, std::string& text) const {
  const size_t count = tokenizer_->replaces_each_byte() ? bad_bytes : 1;
  for (size_t i = 0; i < count; ++i) text += "\uFFFD";
}

std::string decode(const Tokenizer& tokenizer, std::span<const int32_t> ids,
                   bool skip_special_tokens) {
  StreamDecoder decoder(tokenizer);
  decoder.set_skips_special_tokens(skip_special_tokens);
  std::string text;
  for (const int32_t id : ids) decoder.push(id, text);
  decoder.finish(text);
  return text;
}

}  // namespace cria::tokenizer
