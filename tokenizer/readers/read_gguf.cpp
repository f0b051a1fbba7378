#include "tokenizer/readers/read_gguf.h"

#include <fmt/format.h>

#include <string>
#include <utility>

#include "engine/base/errors.h"
#include "engine/base/quote.h"
#include "tokenizer/algorithms/byte_level.h"
#include "tokenizer/algorithms/nfc.h"
#include "tokenizer/algorithms/scored_bpe.h"
#include "tokenizer/readers/gguf_added_tokens.h"
#include "tokenizer/readers/named_splits.h"
#include "tokenizer/readers/tokenizer_config.h"

namespace cria::tokenizer {
namespace {

bool read_switch(const GgufFile& file, std::string_view name, bool when_absent) {
  return file.find<bool>(fmt::format("tokenizer.ggml.{}", name)).value_or(when_absent);
}

/// `decode` gives the entry of a token that is text.
template <class Decode>
void fill_table(const GgufVocabulary& vocabulary, const Decode& decode, TokenTable& table) {
  table.entries.reserve(vocabulary.pieces.size());
  for (int32_t id = 0; id < std::ssize(vocabulary.pieces); ++id) {
    const Piece& piece = vocabulary.pieces[id];
    if (piece.kind == PieceKind::unused) continue;
    table.assign(id,
                 is_special_kind(piece.kind) ? TokenTable::Entry{.special = true} : decode(piece));
  }
  for (const int32_t id : vocabulary.not_utf8) {
    const std::string bytes(vocabulary.pieces[id].text);
    table.assign(id, {bytes, bytes});
  }
}

PromptAffixes read_gguf_affixes(const GgufFile& file, const GgufVocabulary& vocabulary,
                                bool usually_adds_bos) {
  PromptAffixes affixes;
  const auto bos = vocabulary.with_role("bos_token");
  const auto eos = vocabulary.with_role("eos_token");
  if (bos && read_switch(file, "add_bos_token", usually_adds_bos)) affixes.before = {*bos};
  if (eos && read_switch(file, "add_eos_token", false)) affixes.after = {*eos};
  return affixes;
}

/// Gemma's way with spaces: each becomes a mark, and none goes before the text.
void only_mark_spaces(Pipeline& pipeline, std::vector<AddedToken>& added) {
  pipeline.normalizers.push_back(replace_all(Regex::literal(" "), std::string(kSpaceMark)));
  restore_marked_runs(added);
}

/// Returns whether a space goes before the text.
bool add_space_marking(const GgufFile& file, Pipeline& pipeline, std::vector<AddedToken>& added) {
  const bool adds_space = read_switch(file, "add_space_prefix", true);
  const auto stated = file.find<std::string_view>("tokenizer.ggml.metaspace.prepend_scheme");
  PrependScheme scheme = PrependScheme::never;
  if (stated == "first" || stated == "always") {
    scheme = stated == "first" ? PrependScheme::first : PrependScheme::always;
  } else if (stated && stated != "never") {
    file.fail_unsupported(fmt::format("the prepend_scheme {} is not supported", quote(*stated)));
  }
  if (!adds_space || stated == "never") {
    only_mark_spaces(pipeline, added);
    return false;
  }
  // sentencepiece's own rule: a space before every run of text, even one that has a space already.
  if (!stated) pipeline.normalizers.push_back(prepend(" "));
  pipeline.pre_tokenizers.emplace_back(Metaspace{std::string(kSpaceMark), scheme, false});
  return true;
}

Pipeline read_scored_pipeline(const GgufFile& file, const GgufVocabulary& vocabulary,
                              std::vector<AddedToken>& added) {
  Pipeline pipeline;
  if (read_switch(file, "normalizer.nfc", false)) pipeline.normalizers.emplace_back(to_nfc);
  const bool adds_space = add_space_marking(file, pipeline, added);
  try {
    pipeline.model = ScoredBpe(vocabulary.pieces, vocabulary.with_role("unk_token"), true);
  } catch (const Error& error) {
    throw with_place(file.name(), error);
  }
  pipeline.affixes = read_gguf_affixes(file, vocabulary, true);
  pipeline.tokens.strips_leading_space = adds_space;
  pipeline.tokens.replaces_each_byte = true;
  const auto decode = [&](const Piece& piece) -> TokenTable::Entry {
    const bool is_byte = piece.kind == PieceKind::byte;
    const std::string text = is_byte ? from_byte_token(piece.text) : unmark_spaces(piece.text);
    return {text, text.substr(adds_space && !is_byte && text.starts_with(' ') ? 1 : 0)};
  };
  fill_table(vocabulary, decode, pipeline.tokens);
  return pipeline;
}

/// Files before May 2024 name no pre-tokenizer. Two architectures had only one, and Llama 3 is
/// known by its BOS. Any other guess would give ids that the model was not trained on.
std::string_view implied_split(const GgufFile& file, const GgufVocabulary& vocabulary) {
  const auto architecture = file.find<std::string_view>("general.architecture");
  if (architecture == "gpt2") return "gpt-2";
  if (architecture == "qwen2") return "qwen2";
  const auto bos = vocabulary.with_role("bos_token");
  if (bos && vocabulary.pieces[*bos].text == "<|begin_of_text|>") return "llama-bpe";
  file.fail_unsupported(
      "it does not say how to cut text into words (tokenizer.ggml.pre); download a file that was "
      "converted after April 2024");
}

const NamedSplit& read_named_split(const GgufFile& file, const GgufVocabulary& vocabulary) {
  std::string_view name = file.find<std::string_view>("tokenizer.ggml.pre").value_or("");
  if (name.empty()) name = implied_split(file, vocabulary);
  const NamedSplit* split = find_named_split(name);
  if (split == nullptr) {
    file.fail_unsupported(fmt::format(
        "the pre-tokenizer {} is not supported; use the model's safetensors, with quantize",
        quote(name)));
  }
  return *split;
}

Bpe read_gguf_bpe(const GgufFile& file, const std::vector<Piece>& pieces, Bpe::Options options) {
  Vocabulary ids(pieces.size());
  for (int32_t id = 0; id < std::ssize(pieces); ++id) {
    if (pieces[id].kind != PieceKind::unused) ids.assign(pieces[id].text, id);
  }
  const auto pairs = file.require<std::vector<std::string_view>>("tokenizer.ggml.merges");
  std::vector<Bpe::Merge> merges;
  merges.reserve(pairs.size());
  std::string joined;
  for (const std::string_view pair : pairs) {
    const size_t space = pair.find(' ', 1);
    if (space == std::string_view::npos) {
      file.fail(fmt::format("the merge {} is not two tokens", quote(pair)));
    }
    const auto left = ids.find(pair.substr(0, space));
    const auto right = ids.find(pair.substr(space + 1));
    const auto both = ids.find(joined.assign(pair).erase(space, 1));
    // The converter respells added tokens, so a merge may name a token that is no longer there.
    if (!left || !right || !both) continue;
    merges.push_back({*left, *right, *both, static_cast<int32_t>(merges.size())});
  }
  return {std::move(ids), std::move(merges), options};
}

/// The converter says gpt2 for a Gemma 3 that was saved without its tokenizer.model, and names the
/// pre-tokenizer after another model that has its vocabulary.
bool has_gemma_split(const GgufFile& file) {
  const auto name = file.find<std::string_view>("tokenizer.ggml.pre");
  return name == "gemma4" || name == "granite-embed-multi-311m";
}

/// Gemma 4 spells text as sentencepiece does, but lists its merges.
Pipeline read_gemma4_pipeline(const GgufFile& file, const GgufVocabulary& vocabulary,
                              std::vector<AddedToken>& added) {
  if (read_switch(file, "add_space_prefix", false)) {
    file.fail_unsupported("tokenizer.ggml.add_space_prefix is not supported with gemma4");
  }
  Pipeline pipeline;
  if (read_switch(file, "normalizer.nfc", false)) pipeline.normalizers.emplace_back(to_nfc);
  only_mark_spaces(pipeline, added);
  const Bpe::Options options{
      .unknown = vocabulary.with_role("unk_token"), .fuse_unknown = true, .byte_fallback = true};
  pipeline.model = std::bind_front(&Bpe::encode, read_gguf_bpe(file, vocabulary.pieces, options));
  pipeline.affixes = read_gguf_affixes(file, vocabulary, true);
  // The model needs BOS, though files converted before April 2026 say to add none.
  if (const auto bos = vocabulary.with_role("bos_token")) pipeline.affixes.before = {*bos};
  pipeline.tokens.replaces_each_byte = true;
  // By spelling, since a file whose model is gpt2 calls its byte tokens normal.
  const auto decode = [](const Piece& piece) -> TokenTable::Entry {
    const std::string text = from_byte_token(unmark_spaces(piece.text));
    return {text, text};
  };
  fill_table(vocabulary, decode, pipeline.tokens);
  return pipeline;
}

Pipeline read_byte_level_pipeline(const GgufFile& file, const GgufVocabulary& vocabulary) {
  const NamedSplit& split = read_named_split(file, vocabulary);
  Pipeline pipeline;
  if (read_switch(file, "normalizer.nfc", split.composes))
    pipeline.normalizers.emplace_back(to_nfc);
  for (const std::string_view pattern : split.patterns) {
    if (pattern.empty()) break;
    pipeline.pre_tokenizers.push_back(split_on(Regex(pattern), SplitBehavior::isolated));
  }
  pipeline.pre_tokenizers.emplace_back(spell_as_bytes);
  // SmolLM3 has Llama 3's tokenizer, which the converter takes for Smaug's since it adds no BOS.
  const bool ignores_merges =
      split.ignores_merges || file.find<std::string_view>("general.architecture") == "smollm3";
  pipeline.model = std::bind_front(
      &Bpe::encode, read_gguf_bpe(file, vocabulary.pieces, {.ignore_merges = ignores_merges}));
  pipeline.affixes = read_gguf_affixes(file, vocabulary, split.adds_bos);
  const auto decode = [](const Piece& piece) -> TokenTable::Entry {
    const bool is_plain = piece.kind == PieceKind::user_defined;
    const std::string bytes = is_plain ? std::string(piece.text) : from_byte_level(piece.text);
    return {bytes, bytes};
  };
  fill_table(vocabulary, decode, pipeline.tokens);
  return pipeline;
}

}  // namespace

TemplateSources read_gguf_templates(const GgufFile& file, const GgufVocabulary& vocabulary) {
  TemplateSources sources;
  for (const auto& [role, id] : vocabulary.roles) {
    sources.special_tokens.emplace(role, vocabulary.pieces[id].text);
  }
  for (const auto& [name, key] : {std::pair{"default", "tokenizer.chat_template"},
                                  std::pair{"tool_use", "tokenizer.chat_template.tool_use"}}) {
    try {
      const std::string_view text = file.find<std::string_view>(key).value_or("");
      if (!text.empty()) sources.templates[name] = {key, std::string(text)};
    } catch (const Error& error) {
      // Without the file's name, since a server passes this message to its clients.
      sources.failure = Error(error.code(), fmt::format("{} must be a string", key));
    }
  }
  return sources;
}

Pipeline read_gguf_pipeline(const GgufFile& file, const GgufVocabulary& vocabulary,
                            std::string_view sample_chat) {
  const auto model = file.require<std::string_view>("tokenizer.ggml.model");
  if (model != "llama" && model != "gpt2" && model != "gemma4") {
    file.fail_unsupported(fmt::format(
        "the tokenizer {} is not supported, only llama, gpt2 and gemma4", quote(model)));
  }
  for (const char* name :
       {"normalizer.lowercase", "normalizer.strip_accents", "remove_extra_whitespaces"}) {
    if (read_switch(file, name, false)) {
      file.fail_unsupported(fmt::format("tokenizer.ggml.{} is not supported", name));
    }
  }
  std::vector<AddedToken> added = read_gguf_added_tokens(file, vocabulary);
  Pipeline pipeline;
  if (model == "llama") {
    pipeline = read_scored_pipeline(file, vocabulary, added);
  } else if (model == "gemma4" || has_gemma_split(file)) {
    pipeline = read_gemma4_pipeline(file, vocabulary, added);
  } else {
    pipeline = read_byte_level_pipeline(file, vocabulary);
  }
  find_turn_markers(sample_chat, added);
  try {
    pipeline.set_added_tokens(added);
  } catch (const Error& error) {
    throw with_place(file.name(), error);
  }
  return pipeline;
}

}  // namespace cria::tokenizer
