#include "tokenizer/readers/read_tekken.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <utility>
#include <vector>

#include "engine/base/utf8.h"
#include "tokenizer/algorithms/byte_level.h"
#include "tokenizer/algorithms/pieces.h"
#include "tokenizer/readers/files.h"

namespace cria::tokenizer {
namespace {

constexpr int32_t kMaxTekkenSpecials = 1 << 16;

// Files before 2025 list none, and have these.
constexpr std::string_view kFirstTekkenSpecials =
    "<unk> <s> </s> [INST] [/INST] [AVAILABLE_TOOLS] [/AVAILABLE_TOOLS] [TOOL_RESULTS] "
    "[/TOOL_RESULTS] [TOOL_CALLS] [IMG] <pad> [IMG_BREAK] [IMG_END] [PREFIX] [MIDDLE] [SUFFIX] "
    "[SYSTEM_PROMPT] [/SYSTEM_PROMPT] [TOOL_CONTENT] ";

std::string read_base64(JsonView value) {
  constexpr std::string_view kAlphabet =
      "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  const auto text = value.as<std::string_view>();
  std::string bytes;
  uint32_t bits = 0;
  int held = 0;
  for (const char letter : text.substr(0, text.find_last_not_of('=') + 1)) {
    const size_t digit = kAlphabet.find(letter);
    if (digit == std::string_view::npos) value.reject("must be base64");
    bits = (bits << 6 | digit) & 0xFFFF;
    held += 6;
    if (held < 8) continue;
    held -= 8;
    bytes += static_cast<char>(bits >> held);
  }
  if (bytes.empty()) value.reject("is empty");
  return bytes;
}

/// By id. They come before all other tokens.
std::vector<AddedToken> read_tekken_specials(JsonView root) {
  const JsonView stated_count = root.at("config").at("default_num_special_tokens");
  std::vector<AddedToken> tokens(read_id(stated_count, kMaxTekkenSpecials));
  const auto count = static_cast<int32_t>(tokens.size());
  for (int32_t id = 0; id < count; ++id) {
    tokens[id] = {.content = fmt::format("<SPECIAL_{}>", id), .id = id, .special = true};
  }
  if (const auto list = root.find("special_tokens")) {
    for (const JsonView& entry : list->items()) {
      tokens[read_id(entry.at("rank"), count)].content = entry.require<std::string>("token_str");
    }
    return tokens;
  }
  std::string_view rest = kFirstTekkenSpecials;
  for (int32_t id = 0; !rest.empty(); ++id) {
    if (id == count) stated_count.reject("is too small");
    tokens[id].content = rest.substr(0, rest.find(' '));
    rest.remove_prefix(tokens[id].content.size() + 1);
  }
  return tokens;
}

/// Any two neighbours that together spell a token may join, and the lowest id goes first.
std::vector<Bpe::Merge> merges_by_id(const Vocabulary& vocabulary, int32_t first_id) {
  std::vector<Bpe::Merge> merges;
  for (const auto& [token, id] : vocabulary) {
    if (id < first_id) continue;
    const std::string_view text = token;
    for (size_t cut = 1; cut < text.size(); ++cut) {
      if (is_continuation(text[cut])) continue;
      const int32_t left = vocabulary.find(text.substr(0, cut)).value_or(-1);
      if (left < first_id) continue;
      const int32_t right = vocabulary.find(text.substr(cut)).value_or(-1);
      if (right >= first_id) merges.push_back({left, right, id, id});
    }
  }
  return merges;
}

}  // namespace

Pipeline read_tekken(JsonView root, const TokenizerConfig& config) {
  std::vector<AddedToken> added = read_tekken_specials(root);
  const auto first_id = static_cast<int32_t>(added.size());
  const JsonView entries = root.at("vocab");
  // The file lists more tokens than the model has.
  const JsonView stated_size = root.at("config").at("default_vocab_size");
  const int32_t size = read_id(stated_size, first_id + static_cast<int32_t>(entries.size()) + 1);
  if (size < first_id + 256) stated_size.reject("leaves no room for every byte");

  Pipeline pipeline;
  Vocabulary vocabulary(size);
  for (const AddedToken& token : added) vocabulary.assign(token.content, token.id);
  const std::vector<JsonView> items = entries.items();
  std::string spelled;
  for (int32_t id = first_id; id < size; ++id) {
    const std::string bytes = read_base64(items[id - first_id].at("token_bytes"));
    require_short_piece(bytes);
    spelled.clear();
    append_byte_level(bytes, spelled);
    vocabulary.assign(spelled, id);
    pipeline.tokens.assign(id, {bytes, bytes});
  }

  add_configured_tokens(config, vocabulary, added);
  pipeline.set_added_tokens(added);
  for (const AddedToken& token : added) {
    pipeline.tokens.assign(token.id, token.special
                                         ? TokenTable::Entry{.special = true}
                                         : TokenTable::Entry{token.content, token.content});
  }
  if (config.add_bos_token) pipeline.affixes.before = ids_of("<s>", added);
  if (config.add_eos_token) pipeline.affixes.after = ids_of("</s>", added);
  const Regex words(root.at("config").require<std::string_view>("pattern"));
  pipeline.pre_tokenizers = {split_on(words, SplitBehavior::isolated), spell_as_bytes};
  std::vector<Bpe::Merge> merges = merges_by_id(vocabulary, first_id);
  pipeline.model = std::bind_front(
      &Bpe::encode, Bpe(std::move(vocabulary), std::move(merges), {.ignore_merges = true}));
  return pipeline;
}

}  // namespace cria::tokenizer
