#include "engine/grammar/frame.h"

namespace cria::grammar {

std::string mark_of(const tokenizer::Tokenizer& tokenizer, Token token) {
  if (!tokenizer.bytes(token).empty() || tokenizer.spelling(token).empty()) return {};
  std::string mark{kSpecialMark};
  for (; mark.size() < kMarkSize; token >>= 6) mark += static_cast<char>(0x80 | (token & 0x3F));
  return mark;
}

Token marked_token(std::string_view bytes) {
  Token token = 0;
  for (size_t at = kMarkSize - 1; at > 0; --at) token = token << 6 | (bytes[at] & 0x3F);
  return token;
}

std::vector<Token> find_straddlers(const Frame& frame, const tokenizer::Tokenizer& tokenizer,
                                   int vocab_size) {
  std::string last_bytes;
  const auto add = [&](std::string_view marker) {
    const bool is_special =
        marker.size() >= kMarkSize && marker[marker.size() - kMarkSize] == kSpecialMark;
    if (!is_special && last_bytes.find(marker.back()) == std::string::npos)
      last_bytes += marker.back();
  };
  if (frame.is_bound && frame.may_reason()) add(frame.reasoning.close);
  for (const std::string& trigger : frame.triggers) add(trigger);

  std::vector<Token> straddlers;
  for (Token token = 0; token < vocab_size && !last_bytes.empty(); ++token) {
    const std::string_view bytes = tokenizer.bytes(token);
    if (bytes.substr(0, bytes.size() - 1).find_first_of(last_bytes) != std::string_view::npos)
      straddlers.push_back(token);
  }
  return straddlers;
}

}  // namespace cria::grammar
