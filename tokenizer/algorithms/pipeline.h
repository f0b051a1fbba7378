#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "tokenizer/algorithms/added_tokens.h"
#include "tokenizer/algorithms/normalizers.h"
#include "tokenizer/algorithms/pre_tokenizers.h"
#include "tokenizer/tokenizer.h"

namespace cria::tokenizer {

/// What decoding needs to know, worked out for every id ahead of time.
struct TokenTable {
  struct Entry {
    std::string bytes;
    std::string opening_bytes;  // at the start of a text
    bool special = false;
  };

  std::vector<std::optional<Entry>> entries;  // by id; unset for ids that are not assigned
  bool strips_leading_space = false;
  bool replaces_each_byte = false;

  void assign(int32_t id, Entry entry);
};

/// Appends the tokens of each word, other than those that are true in `banned`, if it is given.
using WordModel = std::function<void(const Words& words, const std::vector<bool>* banned,
                                     std::vector<int32_t>& ids)>;

/// The stages of a tokenizer, in the order that they run. They are those of Hugging Face's
/// tokenizer.json, and a sentencepiece model is fitted into the same shape.
struct Pipeline {
  AddedTokenMatcher raw_tokens;  // added tokens that are found before normalizing
  std::vector<Normalizer> normalizers;
  AddedTokenMatcher normalized_tokens;  // and those found after it
  std::vector<PreTokenizer> pre_tokenizers;
  WordModel model;
  PromptAffixes affixes;
  TokenTable tokens;
  std::vector<AddedToken> added_tokens;  // of both matchers

  /// Fills both matchers, and normalizes in place the tokens that are looked for in that form.
  void set_added_tokens(std::vector<AddedToken>& added);
  /// By id, whether a message's text with this origin must not give the token.
  [[nodiscard]] std::vector<bool> banned_ids(Origin origin) const;
};

class PipelineTokenizer final : public Tokenizer {
 public:
  explicit PipelineTokenizer(Pipeline pipeline);

  [[nodiscard]] std::vector<int32_t> encode(std::string_view text,
                                            bool add_special_tokens) const override;
  [[nodiscard]] std::vector<int32_t> encode_rendered(std::string_view text,
                                                     std::span<const Range> plain,
                                                     std::span<const Range> trusted) const override;
  [[nodiscard]] PromptAffixes affixes() const override { return pipeline_.affixes; }
  [[nodiscard]] int32_t size() const override;
  [[nodiscard]] bool contains(int32_t id) const override;
  [[nodiscard]] bool is_special(int32_t id) const override;
  [[nodiscard]] std::string_view bytes(int32_t id) const override;
  [[nodiscard]] std::string_view spelling(int32_t id) const override;
  [[nodiscard]] std::string_view opening_bytes(int32_t id) const override;
  [[nodiscard]] bool adds_leading_space() const override {
    return pipeline_.tokens.strips_leading_space;
  }
  [[nodiscard]] bool replaces_each_byte() const override {
    return pipeline_.tokens.replaces_each_byte;
  }

 private:
  [[nodiscard]] const std::vector<bool>* banned_in(Origin origin) const;

  Pipeline pipeline_;
  std::vector<bool> banned_in_trusted_;
  std::vector<bool> banned_in_plain_;
  std::unordered_map<int32_t, std::string> special_spellings_;
};

}  // namespace cria::tokenizer
