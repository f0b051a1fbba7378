#include "tokenizer/readers/read_pipeline.h"

#include <utility>

#include "tokenizer/algorithms/nfc.h"
#include "tokenizer/errors.h"
#include "tokenizer/readers/components.h"
#include "tokenizer/readers/named_splits.h"
#include "tokenizer/readers/read_decoder.h"
#include "tokenizer/readers/read_vocabulary.h"

namespace cria::tokenizer {
namespace {

std::vector<Normalizer> read_normalizers(JsonView root) {
  std::vector<Normalizer> normalizers;
  GrowthLimit limit(kNormalizer);
  for (const JsonView& component : components_of(root, kNormalizer)) {
    const std::string_view type = type_of(component);
    if (type == "NFC") {
      limit.multiply(3);
      normalizers.emplace_back(to_nfc);
    } else if (type == "NFKC") {
      limit.multiply(11);
      normalizers.emplace_back(to_nfkc);
    } else if (type == "Prepend") {
      const std::string_view prefix = component.require<std::string_view>("prepend");
      limit.multiply(static_cast<double>(1 + prefix.size()));
      normalizers.push_back(prepend(std::string(prefix)));
    } else if (type == "Replace") {
      normalizers.push_back(read_replace(component, limit));
    } else {
      refuse(kNormalizer, component);
    }
  }
  return normalizers;
}

SplitBehavior read_behavior(JsonView value) {
  const std::string_view name = value.as<std::string_view>();
  if (name == "Removed") return SplitBehavior::removed;
  if (name == "Isolated") return SplitBehavior::isolated;
  if (name == "MergedWithPrevious") return SplitBehavior::merged_with_previous;
  if (name == "MergedWithNext") return SplitBehavior::merged_with_next;
  if (name == "Contiguous") return SplitBehavior::contiguous;
  throw_unsupported("the Split behavior " + quote(name));
}

std::vector<PreTokenizer> read_pre_tokenizers(JsonView root) {
  std::vector<PreTokenizer> pre_tokenizers;
  for (const JsonView& component : components_of(root, kPreTokenizer)) {
    const std::string_view type = type_of(component);
    if (type == "Split") {
      pre_tokenizers.push_back(split_on(read_pattern(component.at("pattern")),
                                        read_behavior(component.at("behavior")),
                                        read_flag(component, "invert", false)));
    } else if (type == "Digits") {
      const bool singly = component.require<bool>("individual_digits");
      pre_tokenizers.push_back(
          split_on(Regex(singly ? R"(\p{N})" : R"(\p{N}+)"), SplitBehavior::isolated));
    } else if (type == "Punctuation") {
      const std::optional<JsonView> behavior = component.find("behavior");
      // ASCII's symbols, such as $ and +, count too.
      pre_tokenizers.push_back(
          split_on(Regex(R"([\p{P}$+<=>^`|~])"),
                   behavior ? read_behavior(*behavior) : SplitBehavior::isolated));
    } else if (type == "ByteLevel") {
      if (component.require<bool>("add_prefix_space")) pre_tokenizers.emplace_back(prefix_space);
      if (read_flag(component, "use_regex", true)) {
        pre_tokenizers.push_back(split_on(Regex(kGpt2Pattern), SplitBehavior::isolated));
      }
      pre_tokenizers.emplace_back(spell_as_bytes);
    } else if (type == "Metaspace") {
      pre_tokenizers.emplace_back(read_metaspace(component));
    } else {
      refuse(kPreTokenizer, component);
    }
  }
  return pre_tokenizers;
}

/// Each of these pre-tokenizers respells the text, and a decoder undoes that only once.
void require_one_spelling(JsonView root) {
  for (const std::string type : {"ByteLevel", "Metaspace"}) {
    if (count_components(root, kPreTokenizer, type) > 1) {
      throw_unsupported("a pre_tokenizer with more than one " + type);
    }
  }
  const bool spells_bytes = count_components(root, kPreTokenizer, "ByteLevel") > 0;
  if (spells_bytes == (count_components(root, kDecoder, "ByteLevel") > 0)) return;
  throw_unsupported(spells_bytes ? "a ByteLevel pre_tokenizer with a decoder without ByteLevel"
                                 : "a ByteLevel decoder with a pre_tokenizer without ByteLevel");
}

PromptAffixes read_template(JsonView processor, const TokenTable& tokens) {
  // A template can multiply a long list of ids by naming it many times.
  constexpr size_t kMaxIdsASide = 1024;
  PromptAffixes affixes;
  int sequences = 0;
  for (const JsonView& piece : processor.at("single").items()) {
    if (const auto sequence = piece.find("Sequence")) {
      if (sequence->require<std::string_view>("id") != "A")
        sequence->reject("must be the sequence A");
      ++sequences;
      continue;
    }
    const std::string_view name = piece.at("SpecialToken").require<std::string_view>("id");
    std::vector<int32_t>& side = sequences == 0 ? affixes.before : affixes.after;
    for (const JsonView& value : processor.at("special_tokens").at(name).at("ids").items()) {
      side.push_back(read_id(value, static_cast<int32_t>(tokens.entries.size())));
      if (!tokens.entries[side.back()]) value.reject("is not the id of a token");
      if (side.size() > kMaxIdsASide) processor.reject("adds too many tokens");
    }
  }
  if (sequences != 1) throw_unsupported("a template that does not hold the text exactly once");
  return affixes;
}

PromptAffixes read_affixes(JsonView root, const TokenTable& tokens) {
  std::optional<PromptAffixes> affixes;
  for (const JsonView& component : components_of(root, kPostProcessor)) {
    if (type_of(component) == "ByteLevel") continue;  // only adjusts offsets
    if (type_of(component) != "TemplateProcessing") refuse(kPostProcessor, component);
    if (affixes) throw_unsupported("a second TemplateProcessing");
    affixes = read_template(component, tokens);
  }
  return affixes.value_or(PromptAffixes{});
}

}  // namespace

bool is_converted_from_sentencepiece(JsonView root) {
  return count_components(root, kPreTokenizer, "Metaspace") > 0 ||
         read_flag(root.at("model"), "byte_fallback", false);
}

Pipeline read_pipeline(JsonView root, const TokenizerConfig& config) {
  Vocabulary vocabulary = read_vocabulary(root.at("model"));
  Pipeline pipeline{.normalizers = read_normalizers(root),
                    .pre_tokenizers = read_pre_tokenizers(root)};
  std::vector<AddedToken> added_tokens = read_added_tokens(root, vocabulary);
  add_configured_tokens(config, vocabulary, added_tokens);
  pipeline.set_added_tokens(added_tokens);
  pipeline.tokens = read_token_table(root, vocabulary, added_tokens);
  require_one_spelling(root);
  pipeline.affixes = read_affixes(root, pipeline.tokens);
  pipeline.model = std::bind_front(&Bpe::encode, read_bpe(root.at("model"), std::move(vocabulary)));
  return pipeline;
}

}  // namespace cria::tokenizer
