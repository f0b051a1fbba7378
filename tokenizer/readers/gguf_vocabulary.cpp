#include "tokenizer/readers/gguf_vocabulary.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <string>

#include "engine/base/utf8.h"

namespace cria::tokenizer {
namespace {

constexpr size_t kMaxGgufTokens = 1 << 21;

struct GgufRole {
  std::string_view name;      // transformers'
  std::string_view key;       // between "tokenizer.ggml." and "_token_id"
  int sentencepiece_id = -1;  // if such a vocabulary does not state one
};

constexpr GgufRole kGgufRoles[] = {{"unk_token", "unknown", 0}, {"bos_token", "bos", 1},
                                   {"eos_token", "eos", 2},     {"pad_token", "padding"},
                                   {"sep_token", "seperator"},  {"mask_token", "mask"}};

// A checkpoint lists its end-of-sequence tokens, but a GGUF keeps only one. llama.cpp makes up for
// that by knowing the others by name. The last six end a fill-in.
constexpr std::string_view kStopKeys[] = {"eot", "eom", "fim_pad", "fim_rep", "fim_sep"};
constexpr std::string_view kStopNames[] = {"</s>",
                                           "<eos>",
                                           "[EOS]",
                                           "<EOT>",
                                           "[EOT]",
                                           "<|endoftext|>",
                                           "<|end_of_text|>",
                                           "<|eot|>",
                                           "<|eot_id|>",
                                           "<|eom_id|>",
                                           "<|im_end|>",
                                           "<end_of_turn>",
                                           "<turn|>",
                                           "<|tool_response>",
                                           "<|end|>",
                                           "<|return|>",
                                           "<|call|>",
                                           "<\uFF5Cend\u2581of\u2581sentence\uFF5C>",
                                           "<end_of_utterance>",
                                           "<|fim_pad|>",
                                           "<|repo_name|>",
                                           "<|file_sep|>",
                                           "<fim_pad>",
                                           "<fim-pad>",
                                           "<reponame>"};

// Special in Gemma 4's checkpoint. The converter calls them user-defined, for llama.cpp's parser.
constexpr std::string_view kGemma4Markers[] = {
    "<|channel>",       "<channel|>",       "<|tool_call>", "<tool_call|>",
    "<|tool_response>", "<tool_response|>", "<|\"|>"};

/// A list with an item for each of `count` tokens. It is all `fallback` if the file has none.
template <class Item>
std::vector<Item> read_per_token(const GgufFile& file, std::string_view key, size_t count,
                                 Item fallback) {
  std::optional<std::vector<Item>> items = file.find<std::vector<Item>>(key);
  if (!items) return std::vector<Item>(count, fallback);
  if (items->size() < count) {
    file.fail(fmt::format("{} has {} items, for {} tokens", key, items->size(), count));
  }
  return *std::move(items);
}

void read_gguf_pieces(const GgufFile& file, GgufVocabulary& vocabulary) {
  if (!file.has(kGgufTokens)) file.fail("it has no tokenizer");
  const size_t count = file.values().at(kGgufTokens).count;
  if (count == 0 || count > kMaxGgufTokens) {
    file.fail(fmt::format("it has {} tokens, not 1 to {}", count, kMaxGgufTokens));
  }
  const auto texts = file.require<std::vector<std::string_view>>(kGgufTokens);
  const auto types = read_per_token(file, "tokenizer.ggml.token_type", count, 1);
  const auto scores = read_per_token(file, "tokenizer.ggml.scores", count, 0.0F);
  vocabulary.pieces.reserve(count);
  for (int32_t id = 0; id < std::ssize(texts); ++id) {
    const std::string_view text = texts[id];
    if (types[id] < 0 || types[id] > static_cast<int>(PieceKind::byte)) {
      file.fail(fmt::format("the token {} has the unknown type {}", id, types[id]));
    }
    if (std::isnan(scores[id])) file.fail(fmt::format("the token {} has a score of NaN", id));
    auto kind = static_cast<PieceKind>(std::max(types[id], 1));  // 0 is "undefined"
    // Converters before mid-2024 called their padding user-defined.
    if (text.empty() || (text.starts_with("[PAD") && text == fmt::format("[PAD{}]", id))) {
      kind = PieceKind::unused;
    } else if (!is_utf8(text)) {
      kind = PieceKind::unused;
      vocabulary.not_utf8.push_back(id);
    }
    vocabulary.pieces.push_back({text, scores[id], kind});
  }
}

/// A vocabulary that was converted from a tokenizer.json has lost its scores, but is in their
/// order.
void restore_scores(std::vector<Piece>& pieces) {
  std::optional<float> shared;
  for (const Piece& piece : pieces) {
    if (piece.kind != PieceKind::normal) continue;
    if (shared && *shared != piece.score) return;
    shared = piece.score;
  }
  for (size_t id = 0; id < pieces.size(); ++id) pieces[id].score = -static_cast<float>(id);
}

/// Files write "none" as -1, or as its 32 bits unsigned.
std::optional<int32_t> read_token_id(const GgufFile& file, const std::vector<Piece>& pieces,
                                     std::string_view name, int fallback = -1) {
  const int64_t id =
      file.find<int64_t>(fmt::format("tokenizer.ggml.{}_token_id", name)).value_or(fallback);
  if (id < 0 || id >= std::ssize(pieces) || pieces[id].kind == PieceKind::unused) return {};
  return static_cast<int32_t>(id);
}

bool is_named_as_stop(const Piece& piece) {
  if (piece.kind == PieceKind::unused) return false;
  if (!piece.text.starts_with('<') && !piece.text.starts_with('[')) return false;
  // Some files call a marker normal, but Qwen's </s> really is HTML.
  const bool looks_like_marker = piece.text.starts_with("<|") || piece.text.starts_with("<end_");
  if (piece.kind == PieceKind::normal && !looks_like_marker) return false;
  return std::ranges::find(kStopNames, piece.text) != std::end(kStopNames);
}

}  // namespace

std::optional<int32_t> GgufVocabulary::with_role(std::string_view role) const {
  const auto found = roles.find(role);
  return found != roles.end() ? std::optional(found->second) : std::nullopt;
}

GgufVocabulary read_gguf_vocabulary(const GgufFile& file) {
  GgufVocabulary vocabulary;
  read_gguf_pieces(file, vocabulary);
  std::vector<Piece>& pieces = vocabulary.pieces;
  restore_scores(pieces);
  const auto make_special_if_added = [&](int32_t id) {
    if (pieces[id].kind == PieceKind::user_defined) pieces[id].kind = PieceKind::control;
  };

  const auto model = file.find<std::string_view>("tokenizer.ggml.model");
  for (const auto& [name, key, usual_id] : kGgufRoles) {
    if (const auto id = read_token_id(file, pieces, key, model == "llama" ? usual_id : -1)) {
      vocabulary.roles[name] = *id;
      make_special_if_added(*id);
    }
  }

  std::vector<int32_t>& stops = vocabulary.stops;
  if (const auto eos = vocabulary.with_role("eos_token")) stops.push_back(*eos);
  for (const std::string_view key : kStopKeys) {
    if (const auto id = read_token_id(file, pieces, key)) {
      stops.push_back(*id);
      make_special_if_added(*id);
    }
  }
  // Gemma 2 and 3 have both <s> and </s> among their added tags of HTML.
  const bool has_html = std::ranges::any_of(pieces, [](const Piece& piece) {
    return piece.kind == PieceKind::user_defined && piece.text == "<s>";
  });
  for (int32_t id = 0; id < std::ssize(pieces); ++id) {
    if (model == "gemma4" && std::ranges::count(kGemma4Markers, pieces[id].text) > 0) {
      make_special_if_added(id);
    }
    if (!is_named_as_stop(pieces[id]) || (has_html && pieces[id].text == "</s>")) continue;
    stops.push_back(id);
    pieces[id].kind = PieceKind::control;
  }
  std::ranges::sort(stops);
  stops.erase(std::ranges::unique(stops).begin(), stops.end());
  return vocabulary;
}

}  // namespace cria::tokenizer
