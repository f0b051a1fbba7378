#include "tokenizer/readers/read_sentencepiece.h"

#include <unordered_set>
#include <utility>

#include "tokenizer/readers/sentencepiece_file.h"

namespace cria::tokenizer {
namespace {

/// By id. A checkpoint may rename a piece that the model reserved, to use it as an added token.
std::vector<std::string_view> piece_names(const SentencePieceSpec& spec,
                                          const TokenizerConfig& config) {
  std::vector<std::string_view> names;
  names.reserve(spec.pieces.size());
  for (const Piece& piece : spec.pieces) names.push_back(piece.text);
  std::unordered_set<std::string_view> taken;  // few checkpoints need it
  for (const AddedToken& token : config.numbered) {
    if (token.content.empty() || token.id >= std::ssize(names)) continue;
    if (names[token.id] == token.content) continue;
    if (taken.empty()) taken.insert(names.begin(), names.end());
    if (taken.insert(token.content).second)
      taken.erase(std::exchange(names[token.id], token.content));
  }
  return names;
}

std::vector<AddedToken> added_tokens_of(const SentencePieceSpec& spec, TokenizerConfig& config) {
  const std::vector<std::string_view> names = piece_names(spec, config);
  Vocabulary vocabulary(names.size());
  for (int32_t id = 0; id < std::ssize(names); ++id) {
    vocabulary.assign(names[id], id);
    const PieceKind kind = spec.pieces[id].kind;
    if (kind == PieceKind::control || kind == PieceKind::unknown) {
      config.extra.push_back({.content = std::string(names[id]), .special = true});
    }
  }
  std::vector<AddedToken> tokens;
  add_configured_tokens(config, vocabulary, tokens);
  return tokens;
}

TokenTable table_of(const SentencePieceSpec& spec, const std::vector<AddedToken>& added_tokens,
                    bool strips_leading_space) {
  TokenTable table{.strips_leading_space = strips_leading_space, .replaces_each_byte = true};
  table.entries.reserve(spec.pieces.size() + added_tokens.size());
  const auto assign_text = [&](int32_t id, std::string_view piece) {
    const std::string text = unmark_spaces(piece);
    table.assign(id, {text, text.substr(strips_leading_space && text.starts_with(' ') ? 1 : 0)});
  };
  for (int32_t id = 0; id < std::ssize(spec.pieces); ++id) {
    if (spec.pieces[id].kind == PieceKind::byte) {
      const std::string byte = from_byte_token(spec.pieces[id].text);
      table.assign(id, {byte, byte});
    } else {
      assign_text(id, spec.pieces[id].text);
    }
  }
  for (const AddedToken& token : added_tokens) {
    if (token.special) {
      table.assign(token.id, {.special = true});
    } else {
      assign_text(token.id, token.content);
    }
  }
  return table;
}

}  // namespace

Pipeline read_sentencepiece(std::string_view contents, TokenizerConfig config) {
  const SentencePieceSpec spec = parse_sentencepiece_file(contents);
  std::vector<AddedToken> added_tokens = added_tokens_of(spec, config);
  // transformers runs such a file in one of two classes, which put a space before different texts.
  const bool is_llama = config.is_llama_class;
  const bool prefix = config.add_prefix_space || !is_llama;
  const bool prefix_after_tokens = config.legacy.value_or(!is_llama);

  Pipeline pipeline;
  pipeline.set_added_tokens(added_tokens);
  pipeline.tokens = table_of(spec, added_tokens, prefix && spec.spaces.add_dummy_prefix);
  if (config.add_bos_token) {
    pipeline.affixes.before =
        ids_of(config.bos_token.empty() ? spec.bos_piece : config.bos_token, added_tokens);
  }
  if (config.add_eos_token) {
    pipeline.affixes.after =
        ids_of(config.eos_token.empty() ? spec.eos_piece : config.eos_token, added_tokens);
  }
  pipeline.model = [=, model = open_sentencepiece(spec, pipeline.banned_ids(Origin::plain))](
                       const Words& words, const std::vector<bool>* banned,
                       std::vector<int32_t>& ids) {
    const std::string_view text = words[0];  // the only one, since nothing splits it
    const bool starts_with_space =
        is_llama && (text.starts_with(' ') || text.starts_with(kSpaceMark));
    model(text, prefix && (words.opens_text() || (prefix_after_tokens && !starts_with_space)),
          banned, ids);
  };
  return pipeline;
}

}  // namespace cria::tokenizer
