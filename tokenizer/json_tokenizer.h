#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "tokenizer/added_tokens.h"
#include "tokenizer/bpe.h"
#include "tokenizer/pre_tokenizers.h"
#include "tokenizer/tokenizer.h"

namespace cria::tokenizer {

using Normalizer = std::function<MarkedText(MarkedView)>;

MarkedText normalize(const std::vector<Normalizer>& steps, MarkedView input);

/// The special tokens around a prompt.
struct PromptFrame {
  std::vector<int32_t> before;
  std::vector<int32_t> after;
};

/// What each id decodes to; unset for ids that are not assigned.
using TokenBytes = std::vector<std::optional<std::string>>;

/// The stages of a tokenizer.json, in the order that they run. None assumes a byte-level alphabet:
/// that is one pre-tokenizer, and the way that `token_bytes` is filled.
struct Pipeline {
  AddedTokenMatcher raw_tokens;
  std::vector<Normalizer> normalizers;
  AddedTokenMatcher normalized_tokens;
  std::vector<PreTokenizer> pre_tokenizers;
  Bpe model;
  PromptFrame frame;
  TokenBytes token_bytes;
  std::vector<bool> special;  // by id
};

class JsonTokenizer final : public Tokenizer {
 public:
  explicit JsonTokenizer(Pipeline pipeline) : pipeline_(std::move(pipeline)) {}

  [[nodiscard]] std::vector<int32_t> encode(std::string_view text,
                                            bool add_special_tokens) const override;
  [[nodiscard]] std::vector<int32_t> encode_rendered(std::string_view text,
                                                     std::span<const Range> plain) const override;
  [[nodiscard]] int32_t size() const override;
  [[nodiscard]] bool contains(int32_t id) const override;
  [[nodiscard]] bool is_special(int32_t id) const override;
  [[nodiscard]] std::string_view bytes(int32_t id) const override;

  /// Hugging Face's ByteLevel decoder keeps even the space that add_prefix_space put there.
  [[nodiscard]] bool adds_leading_space() const override { return false; }

 private:
  Pipeline pipeline_;
};

}  // namespace cria::tokenizer
