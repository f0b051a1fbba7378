#pragma once

// What transformers reads beside the tokenizer itself: tokenizer_config.json, and the older
// special_tokens_map.json and added_tokens.json.

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/base/json.h"
#include "tokenizer/algorithms/added_tokens.h"
#include "tokenizer/algorithms/bpe.h"

namespace cria::tokenizer {

struct TokenizerConfig {
  std::optional<JsonDocument> document;  // tokenizer_config.json, if there is one

  /// Added tokens for which the files state ids, in the order of those ids.
  std::vector<AddedToken> numbered;
  bool numbered_override_flags = false;  // whether their flags replace those in tokenizer.json
  std::vector<AddedToken> with_role;     // bos_token and the like; no ids
  std::vector<AddedToken> extra;         // the special tokens without a role; no ids
  std::map<std::string, std::string> spellings;  // of `with_role`, by role, for chat templates
  /// A short chat as the model's template renders it, which shows the tokens that mark turns.
  std::string sample_chat;

  // These concern only tokenizer.model.
  std::string bos_token;  // empty if not named
  std::string eos_token;
  bool add_bos_token = true;
  bool add_eos_token = false;
  bool add_prefix_space = true;
  std::optional<bool> legacy;
  bool is_llama_class = false;  // whether transformers would use its LlamaTokenizer
};

/// Any of the files may be missing.
TokenizerConfig read_tokenizer_config(const std::filesystem::path& folder);

/// The id of the token with this spelling, or nothing if there is none.
std::vector<int32_t> ids_of(const std::string& spelling, const std::vector<AddedToken>& tokens);

/// Such as <think>. Some templates write one in every reply, but it says nothing of who is
/// speaking.
bool is_reasoning_tag(std::string_view tag);

/// Adds to `tokens` those of `config` that it lacks, numbering the new ones as transformers does,
/// and notes which of them mark turns.
void add_configured_tokens(const TokenizerConfig& config, const Vocabulary& vocabulary,
                           std::vector<AddedToken>& tokens);

/// Some checkpoints do not call the markers of their turns special. This notes those of `tokens`
/// that a short chat shows to be such.
void find_turn_markers(std::string_view sample_chat, std::vector<AddedToken>& tokens);

}  // namespace cria::tokenizer
