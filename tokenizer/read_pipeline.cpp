#include "tokenizer/read_pipeline.h"

#include <algorithm>
#include <utility>

#include "tokenizer/byte_level.h"
#include "tokenizer/loading.h"
#include "tokenizer/nfc.h"
#include "tokenizer/read_vocabulary.h"

namespace cria::tokenizer {
namespace {

constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// A top-level key, and the key under which a Sequence there lists its components.
struct Stage {
  std::string_view key;
  std::string_view sequence_key;
};

constexpr Stage kNormalizer{"normalizer", "normalizers"};
constexpr Stage kPreTokenizer{"pre_tokenizer", "pretokenizers"};
constexpr Stage kPostProcessor{"post_processor", "processors"};
constexpr Stage kDecoder{"decoder", "decoders"};

std::string_view type_of(JsonValue component) { return component.at("type").string(); }

[[noreturn]] void refuse(Stage stage, JsonValue component) {
  throw_unsupported("the " + std::string(stage.key) + " " + quote(type_of(component)));
}

void flatten(JsonValue component, Stage stage, std::vector<JsonValue>& components) {
  if (type_of(component) != "Sequence") return components.push_back(component);
  for (const JsonValue& child : component.at(stage.sequence_key).elements()) {
    flatten(child, stage, components);
  }
}

std::vector<JsonValue> components_of(JsonValue root, Stage stage) {
  std::vector<JsonValue> components;
  if (const auto top = root.find(stage.key)) flatten(*top, stage, components);
  return components;
}

size_t count_components(JsonValue root, Stage stage, std::string_view type) {
  return std::ranges::count(components_of(root, stage), type, type_of);
}

// Each ByteLevel respells the text, so the decoder undoes only one.
void require_one_byte_level(JsonValue root, Stage stage) {
  const size_t count = count_components(root, stage, "ByteLevel");
  if (count == 1) return;
  throw_unsupported("a " + std::string(stage.key) +
                    (count == 0 ? " without ByteLevel" : " with more than one ByteLevel"));
}

std::vector<Normalizer> read_normalizers(JsonValue root) {
  std::vector<Normalizer> steps;
  for (const JsonValue& component : components_of(root, kNormalizer)) {
    if (type_of(component) != "NFC") refuse(kNormalizer, component);
    steps.emplace_back(to_nfc);
  }
  return steps;
}

SplitBehavior read_behavior(JsonValue value) {
  const std::string_view name = value.string();
  if (name == "Removed") return SplitBehavior::removed;
  if (name == "Isolated") return SplitBehavior::isolated;
  if (name == "MergedWithPrevious") return SplitBehavior::merged_with_previous;
  if (name == "MergedWithNext") return SplitBehavior::merged_with_next;
  if (name == "Contiguous") return SplitBehavior::contiguous;
  throw_unsupported("the Split behavior " + quote(name));
}

Regex read_pattern(JsonValue pattern) {
  if (const auto text = pattern.find("String")) return Regex::literal(text->string());
  return Regex(pattern.at("Regex").string());
}

std::vector<PreTokenizer> read_pre_tokenizers(JsonValue root) {
  std::vector<PreTokenizer> steps;
  for (const JsonValue& component : components_of(root, kPreTokenizer)) {
    const std::string_view type = type_of(component);
    if (type == "Split") {
      steps.push_back(split_on(read_pattern(component.at("pattern")),
                               read_behavior(component.at("behavior")),
                               component.flag("invert", false)));
    } else if (type == "Digits") {
      const bool singly = component.at("individual_digits").boolean();
      steps.push_back(split_on(Regex(singly ? R"(\p{N})" : R"(\p{N}+)"), SplitBehavior::isolated));
    } else if (type == "ByteLevel") {
      if (component.at("add_prefix_space").boolean()) steps.emplace_back(prefix_space);
      if (component.flag("use_regex", true)) {
        steps.push_back(split_on(Regex(kGpt2Pattern), SplitBehavior::isolated));
      }
      steps.emplace_back(spell_as_bytes);
    } else {
      refuse(kPreTokenizer, component);
    }
  }
  require_one_byte_level(root, kPreTokenizer);
  return steps;
}

/// Runs the decoder over every token ahead of time.
TokenBytes read_token_bytes(JsonValue root, const Vocabulary& vocabulary,
                            const std::vector<AddedToken>& added_tokens) {
  for (const JsonValue& component : components_of(root, kDecoder)) {
    if (type_of(component) != "ByteLevel") refuse(kDecoder, component);
  }
  require_one_byte_level(root, kDecoder);

  TokenBytes table;
  table.reserve(vocabulary.size() + added_tokens.size());
  const auto assign = [&](size_t id, std::string bytes) {
    if (id >= table.size()) table.resize(id + 1);
    table[id] = std::move(bytes);
  };
  for (const auto& [token, id] : vocabulary) assign(id, from_byte_level(token));
  for (const AddedToken& token : added_tokens) {
    assign(token.id, token.special ? "" : from_byte_level(token.content));
  }
  return table;
}

PromptFrame read_template(JsonValue processor, const TokenBytes& tokens) {
  // A template can multiply a long list of ids by naming it many times.
  constexpr size_t kMaxIdsASide = 1024;
  PromptFrame frame;
  int sequences = 0;
  for (const JsonValue& piece : processor.at("single").elements()) {
    if (const auto sequence = piece.find("Sequence")) {
      if (sequence->at("id").string() != "A") sequence->reject("must be the sequence A");
      ++sequences;
      continue;
    }
    const std::string_view name = piece.at("SpecialToken").at("id").string();
    std::vector<int32_t>& side = sequences == 0 ? frame.before : frame.after;
    for (const JsonValue& value : processor.at("special_tokens").at(name).at("ids").elements()) {
      side.push_back(value.id(static_cast<int32_t>(tokens.size())));
      if (!tokens[side.back()]) value.reject("is not the id of a token");
      if (side.size() > kMaxIdsASide) processor.reject("adds too many tokens");
    }
  }
  if (sequences != 1) throw_unsupported("a template that does not hold the text exactly once");
  return frame;
}

PromptFrame read_frame(JsonValue root, const TokenBytes& tokens) {
  std::optional<PromptFrame> frame;
  for (const JsonValue& component : components_of(root, kPostProcessor)) {
    if (type_of(component) == "ByteLevel") continue;  // only adjusts offsets
    if (type_of(component) != "TemplateProcessing") refuse(kPostProcessor, component);
    if (frame) throw_unsupported("a second TemplateProcessing");
    frame = read_template(component, tokens);
  }
  return frame.value_or(PromptFrame{});
}

}  // namespace

std::optional<std::string> find_sentencepiece_component(JsonValue root) {
  if (count_components(root, kPreTokenizer, "Metaspace") > 0) return "Metaspace";
  if (root.at("model").flag("byte_fallback", false)) return "byte_fallback";
  return std::nullopt;
}

Pipeline read_pipeline(JsonValue root) {
  const Vocabulary vocabulary = read_vocabulary(root.at("model"));
  std::vector<Normalizer> normalizers = read_normalizers(root);
  std::vector<PreTokenizer> pre_tokenizers = read_pre_tokenizers(root);

  std::vector<AddedToken> added_tokens = read_added_tokens(root, vocabulary);
  std::vector<AddedToken> raw_tokens;
  std::vector<AddedToken> normalized_tokens;
  for (AddedToken& token : added_tokens) {
    if (token.normalized) token.content = normalize(normalizers, {token.content}).text;
    (token.normalized ? normalized_tokens : raw_tokens).push_back(token);
  }

  TokenBytes token_bytes = read_token_bytes(root, vocabulary, added_tokens);
  PromptFrame frame = read_frame(root, token_bytes);
  std::vector<bool> special(token_bytes.size());
  for (const AddedToken& token : added_tokens) {
    if (token.special) special[token.id] = true;
  }
  return {.raw_tokens = AddedTokenMatcher(std::move(raw_tokens)),
          .normalizers = std::move(normalizers),
          .normalized_tokens = AddedTokenMatcher(std::move(normalized_tokens)),
          .pre_tokenizers = std::move(pre_tokenizers),
          .model = read_bpe(root.at("model"), vocabulary),
          .frame = std::move(frame),
          .token_bytes = std::move(token_bytes),
          .special = std::move(special)};
}

}  // namespace cria::tokenizer
