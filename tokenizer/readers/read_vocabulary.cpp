#include "tokenizer/readers/read_vocabulary.h"

#include <tuple>
#include <unordered_map>
#include <utility>

#include "tokenizer/algorithms/byte_level.h"
#include "tokenizer/errors.h"

namespace cria::tokenizer {
namespace {

constexpr int32_t kMaxUnassignedIds = 1 << 16;

int32_t id_limit(size_t token_count) {
  return static_cast<int32_t>(token_count) + kMaxUnassignedIds;
}

void require_plain_bpe(JsonView model) {
  // Early files, GPT-2's among them, do not name their model.
  if (const auto type = model.find<std::string_view>("type"); type && *type != "BPE") {
    throw_unsupported("the model " + quote(*type));
  }
  if (model.find<double>("dropout").value_or(0) != 0) throw_unsupported("BPE dropout");
  for (const char* key : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!model.find<std::string_view>(key).value_or("").empty()) throw_unsupported(key);
  }
}

std::pair<std::string_view, std::string_view> read_pair(JsonView merge) {
  if (merge.is(JsonView::Kind::string)) {
    const std::string_view both = merge.as<std::string_view>();
    const size_t space = both.find(' ');
    if (space != std::string_view::npos && space == both.rfind(' ')) {
      return {both.substr(0, space), both.substr(space + 1)};
    }
  } else if (merge.is(JsonView::Kind::array) && merge.size() == 2) {
    return {merge.item(0).as<std::string_view>(), merge.item(1).as<std::string_view>()};
  }
  merge.reject("must be two tokens");
}

std::vector<Bpe::Merge> read_merges(JsonView list, const Vocabulary& vocabulary) {
  std::vector<Bpe::Merge> merges;
  std::string joined;
  for (const JsonView& merge : list.items()) {
    // Files that were converted from merges.txt may still have its first line.
    if (merge.is(JsonView::Kind::string) && merge.as<std::string_view>().starts_with("#version")) {
      continue;
    }
    const auto id_of = [&](std::string_view token) {
      const std::optional<int32_t> id = vocabulary.find(token);
      if (!id) merge.reject("needs " + quote(token) + ", which is not in the vocabulary");
      return *id;
    };
    const auto [left, right] = read_pair(merge);
    merges.push_back({id_of(left), id_of(right), id_of(joined.assign(left).append(right)),
                      static_cast<int32_t>(merges.size())});
  }
  return merges;
}

bool has_every_byte(const Vocabulary& vocabulary, bool byte_fallback) {
  for (int byte = 0; byte < 256; ++byte) {
    std::string token;
    append_byte_level(std::string(1, static_cast<char>(byte)), token);
    if (!vocabulary.contains(byte_fallback ? byte_token(byte) : token)) return false;
  }
  return true;
}

std::optional<int32_t> read_unknown(JsonView model, const Vocabulary& vocabulary) {
  const auto name = model.find("unk_token");
  if (!name) return std::nullopt;
  if (const auto id = vocabulary.find(name->as<std::string_view>())) return id;
  // Hugging Face looks the name up only on meeting an unknown character, which may be never.
  if (!has_every_byte(vocabulary, read_flag(model, "byte_fallback", false))) {
    name->reject("is not in the vocabulary");
  }
  return std::nullopt;
}

}  // namespace

Vocabulary read_vocabulary(JsonView model) {
  require_plain_bpe(model);
  const auto entries = model.at("vocab").members();
  if (entries.empty()) model.at("vocab").reject("is empty");
  const int32_t limit = id_limit(entries.size());
  std::vector<bool> taken(limit);
  Vocabulary vocabulary(entries.size());
  for (const auto& [token, value] : entries) {
    const int32_t id = read_id(value, limit);
    if (taken[id]) value.reject("repeats the id " + std::to_string(id));
    taken[id] = true;
    vocabulary.assign(token, id);
  }
  return vocabulary;
}

Bpe read_bpe(JsonView model, Vocabulary vocabulary) {
  std::vector<Bpe::Merge> merges = read_merges(model.at("merges"), vocabulary);
  const Bpe::Options options{.unknown = read_unknown(model, vocabulary),
                             .fuse_unknown = read_flag(model, "fuse_unk", false),
                             .ignore_merges = read_flag(model, "ignore_merges", false),
                             .byte_fallback = read_flag(model, "byte_fallback", false)};
  return {std::move(vocabulary), std::move(merges), options};
}

void read_token_flags(JsonView entry, AddedToken& token) {
  token.special = token.special || read_flag(entry, "special", false);
  token.normalized = read_flag(entry, "normalized", !token.special);
  token.single_word = read_flag(entry, "single_word", false);
  token.lstrip = read_flag(entry, "lstrip", false);
  token.rstrip = read_flag(entry, "rstrip", false);
}

std::vector<AddedToken> read_added_tokens(JsonView root, const Vocabulary& vocabulary) {
  const auto list = root.find("added_tokens");
  if (!list) return {};
  const auto entries = list->items();

  std::vector<AddedToken> tokens;
  std::unordered_map<std::string_view, size_t> position_of;
  auto next_id = static_cast<int32_t>(vocabulary.size());
  for (const JsonView& entry : entries) {
    // Hugging Face takes no notice of the stated id, and numbers new tokens in order.
    std::ignore = read_id(entry.at("id"), id_limit(vocabulary.size() + entries.size()));
    const std::string_view content = entry.require<std::string_view>("content");
    if (content.empty()) continue;

    const auto [position, is_new] = position_of.emplace(content, tokens.size());
    if (is_new) {
      const auto known = vocabulary.find(content);
      tokens.push_back({std::string(content), known ? *known : next_id++});
    }
    read_token_flags(entry, tokens[position->second]);
  }
  return tokens;
}

}  // namespace cria::tokenizer
