#include "tokenizer/readers/tokenizer_config.h"

#include <algorithm>
#include <array>
#include <map>
#include <set>
#include <utility>

#include "engine/base/parsing.h"
#include "tokenizer/readers/files.h"
#include "tokenizer/readers/read_vocabulary.h"

namespace cria::tokenizer {
namespace {

// transformers gives ids in this order to special tokens that the vocabulary lacks.
constexpr auto kRoles = std::to_array<std::string_view>(
    {"bos_token", "eos_token", "unk_token", "sep_token", "pad_token", "cls_token", "mask_token"});

template <class Read>
void read_if_present(const std::filesystem::path& path, const Read& read) {
  if (is_present(path)) read_json_file(path, read);
}

AddedToken read_special_token(JsonView value) {
  if (value.is(JsonView::Kind::string))
    return {.content = value.as<std::string>(), .special = true};
  AddedToken token{.content = value.require<std::string>("content"), .special = true};
  read_token_flags(value, token);
  return token;
}

/// The special tokens that one file names, on top of those of an earlier one.
struct SpecialTokens {
  std::map<std::string, AddedToken, std::less<>> by_role;
  std::vector<AddedToken> extra;

  void read(JsonView file) {
    for (const auto& [key, value] : file.members()) {
      if (key.ends_with("_token") &&
          (value.is(JsonView::Kind::string) || value.is(JsonView::Kind::object))) {
        by_role[std::string(key)] = read_special_token(value);
      }
    }
    for (const char* key : {"additional_special_tokens", "extra_special_tokens"}) {
      const auto list = file.find(key);
      if (!list) continue;
      if (list->is(JsonView::Kind::object)) {
        for (const auto& member : list->members())
          extra.push_back(read_special_token(member.second));
      } else {
        for (const JsonView& value : list->items()) extra.push_back(read_special_token(value));
      }
    }
  }

  void move_to(TokenizerConfig& config) {
    for (const auto& [role, token] : by_role) config.spellings[role] = token.content;
    config.bos_token = by_role["bos_token"].content;
    config.eos_token = by_role["eos_token"].content;
    for (const std::string_view role : kRoles) {
      if (auto node = by_role.extract(std::string(role))) config.with_role.push_back(node.mapped());
    }
    for (const auto& other : by_role) config.with_role.push_back(other.second);
    config.extra = std::move(extra);
  }
};

/// Reads added_tokens_decoder, which maps ids to tokens.
void read_decoder_list(JsonView list, std::map<int32_t, AddedToken>& tokens) {
  for (const auto& [key, value] : list.members()) {
    AddedToken token{value.require<std::string>("content")};
    token.id = parse_number<int32_t>(key).value_or(-1);
    if (token.id < 0) value.reject("must have an id for its key");
    read_token_flags(value, token);
    tokens[token.id] = token;
  }
}

/// Reads added_tokens.json, which maps spellings to ids.
void read_older_list(JsonView list, const SpecialTokens& specials,
                     std::map<int32_t, AddedToken>& tokens) {
  std::set<std::string_view> special_names;
  for (const auto& named : specials.by_role) special_names.insert(named.second.content);
  for (const AddedToken& token : specials.extra) special_names.insert(token.content);
  for (const auto& [content, value] : list.members()) {
    const int32_t id = read_id(value);
    const bool special = special_names.contains(content);
    tokens[id] = {std::string(content), id, special, !special};
  }
}

bool value_starts_with(JsonView file, std::string_view key, std::string_view start) {
  return file.find<std::string_view>(key).value_or("").starts_with(start);
}

}  // namespace

TokenizerConfig read_tokenizer_config(const std::filesystem::path& folder) {
  TokenizerConfig config;
  SpecialTokens specials;
  std::map<int32_t, AddedToken> numbered;
  read_if_present(folder / "tokenizer_config.json", [&](const JsonDocument& document) {
    const JsonView file = document.root();
    config.document = document;
    config.add_bos_token = read_flag(file, "add_bos_token", config.add_bos_token);
    config.add_eos_token = read_flag(file, "add_eos_token", config.add_eos_token);
    config.add_prefix_space = read_flag(file, "add_prefix_space", config.add_prefix_space);
    config.legacy = file.find<bool>("legacy");
    config.is_llama_class = value_starts_with(file, "tokenizer_class", "LlamaTokenizer");
    specials.read(file);
    if (const auto list = file.find("added_tokens_decoder")) {
      read_decoder_list(*list, numbered);
      config.numbered_override_flags = true;
    }
  });
  if (!config.numbered_override_flags) {
    read_if_present(folder / "special_tokens_map.json",
                    [&](const JsonDocument& file) { specials.read(file.root()); });
    read_if_present(folder / "added_tokens.json", [&](const JsonDocument& file) {
      read_older_list(file.root(), specials, numbered);
    });
  }
  if (config.is_llama_class) {
    // transformers takes no notice of the class that a Mistral checkpoint names.
    read_if_present(folder / "config.json", [&](const JsonDocument& file) {
      config.is_llama_class = !value_starts_with(file.root(), "model_type", "mistral");
    });
  }
  specials.move_to(config);
  for (auto& entry : numbered) config.numbered.push_back(std::move(entry.second));
  return config;
}

std::vector<int32_t> ids_of(const std::string& spelling, const std::vector<AddedToken>& tokens) {
  const auto token = std::ranges::find(tokens, spelling, &AddedToken::content);
  return token == tokens.end() ? std::vector<int32_t>() : std::vector{token->id};
}

bool is_reasoning_tag(std::string_view tag) {
  return tag.find("think") != std::string_view::npos || tag.find("THINK") != std::string_view::npos;
}

void add_configured_tokens(const TokenizerConfig& config, const Vocabulary& vocabulary,
                           std::vector<AddedToken>& tokens) {
  std::map<std::string, size_t> position_of;
  auto next_id = static_cast<int32_t>(vocabulary.size());
  for (size_t i = 0; i < tokens.size(); ++i) {
    position_of[tokens[i].content] = i;
    if (!vocabulary.contains(tokens[i].content)) next_id = std::max(next_id, tokens[i].id + 1);
  }
  const auto find_or_add = [&](const AddedToken& token) -> AddedToken& {
    const auto [position, is_new] = position_of.emplace(token.content, tokens.size());
    if (is_new) {
      const auto known = vocabulary.find(token.content);
      tokens.push_back(token);
      tokens.back().id = known ? *known : next_id++;
    }
    return tokens[position->second];
  };

  for (const AddedToken& numbered : config.numbered) {
    if (numbered.content.empty()) continue;
    AddedToken& token = find_or_add(numbered);
    if (!config.numbered_override_flags) continue;
    const AddedToken before = std::exchange(token, numbered);
    token.id = before.id;
    token.special = token.special || before.special;
  }
  for (const AddedToken& token : config.with_role) {
    if (!token.content.empty()) find_or_add(token).special = true;
  }
  for (const AddedToken& token : config.extra) {
    if (!token.content.empty()) find_or_add(token).marks_turn = true;
  }
  find_turn_markers(config.sample_chat, tokens);
}

void find_turn_markers(std::string_view sample_chat, std::vector<AddedToken>& tokens) {
  // An added token that starts with no bracket is only a word or white space.
  for (AddedToken& token : tokens) {
    if (!token.content.starts_with('<') && !token.content.starts_with('[')) continue;
    if (is_reasoning_tag(token.content)) continue;
    if (sample_chat.find(token.content) != std::string::npos) token.marks_turn = true;
  }
}

}  // namespace cria::tokenizer
