#include "tokenizer/readers/read_decoder.h"

#include <utility>

#include "tokenizer/algorithms/byte_level.h"
#include "tokenizer/errors.h"
#include "tokenizer/readers/components.h"

namespace cria::tokenizer {
namespace {

using Entry = TokenTable::Entry;
/// What one component of the decoder does to a token.
using Transform = std::function<void(Entry&)>;

Transform on_both_spellings(std::function<std::string(const std::string&)> change) {
  return [change = std::move(change)](Entry& entry) {
    const bool alike = entry.opening_bytes == entry.bytes;
    entry.bytes = change(entry.bytes);
    entry.opening_bytes = alike ? entry.bytes : change(entry.opening_bytes);
  };
}

Transform undo_metaspace(const Metaspace& metaspace) {
  const Regex mark = Regex::literal(metaspace.replacement);
  // Hugging Face drops every mark in the first token, not only the one that it put there.
  const char* at_opening = metaspace.prepend_scheme == PrependScheme::never ? " " : "";
  return [inner = replace_all(mark, " "), opening = replace_all(mark, at_opening)](Entry& entry) {
    entry.bytes = inner({entry.bytes}).text;
    entry.opening_bytes = opening({entry.opening_bytes}).text;
  };
}

struct Strip {
  std::string character;
  int32_t start;
  int32_t stop;

  std::string operator()(std::string_view token) const {
    for (int32_t i = 0; i < start && token.starts_with(character); ++i) {
      token.remove_prefix(character.size());
    }
    for (int32_t i = 0; i < stop && token.ends_with(character); ++i) {
      token.remove_suffix(character.size());
    }
    return std::string(token);
  }
};

Strip read_strip(JsonView component) {
  return {read_character(component.at("content")), read_id(component.at("start")),
          read_id(component.at("stop"))};
}

/// In the order in which they apply. Also sets the flags of `table`.
std::vector<Transform> read_transforms(JsonView root, TokenTable& table) {
  // Without one, Hugging Face prints the tokens' names with spaces between them.
  if (components_of(root, kDecoder).empty()) throw_unsupported("a tokenizer without a decoder");
  std::vector<Transform> transforms;
  GrowthLimit limit(kDecoder);
  std::string joiner;        // the last component that joined tokens; few may follow it
  bool is_one_text = false;  // whether a Strip now sees the whole text, and not each token
  for (const JsonView& component : components_of(root, kDecoder)) {
    const std::string_view type = type_of(component);
    if (type == "Fuse") {
      is_one_text = true;
    } else if (type == "Strip" && is_one_text) {
      const Strip strip = read_strip(component);
      if (strip.character != " " || strip.start + table.strips_leading_space > 1 ||
          strip.stop > 0) {
        refuse(kDecoder, component, "of more than one leading space");
      }
      table.strips_leading_space = table.strips_leading_space || strip.start == 1;
      transforms.emplace_back(
          [strip](Entry& entry) { entry.opening_bytes = strip(entry.opening_bytes); });
    } else if (!joiner.empty()) {
      refuse(kDecoder, component, "after " + joiner);
    } else if (type == "ByteLevel") {
      transforms.push_back(on_both_spellings(from_byte_level));
      is_one_text = true;
    } else if (type == "ByteFallback") {
      transforms.push_back(on_both_spellings(from_byte_token));
      table.replaces_each_byte = true;
    } else if (type == "Replace") {
      transforms.push_back(
          on_both_spellings([replace = read_replace(component, limit)](const std::string& token) {
            return replace({token}).text;
          }));
    } else if (type == "Strip") {
      transforms.push_back(on_both_spellings(read_strip(component)));
    } else if (type == "Metaspace") {
      transforms.push_back(undo_metaspace(read_metaspace(component)));
    } else {
      refuse(kDecoder, component);
    }
    if (type == "Fuse" || type == "ByteLevel" || type == "ByteFallback") joiner = type;
  }
  return transforms;
}

}  // namespace

TokenTable read_token_table(JsonView root, const Vocabulary& vocabulary,
                            const std::vector<AddedToken>& added_tokens) {
  TokenTable table;
  const std::vector<Transform> transforms = read_transforms(root, table);
  table.entries.reserve(vocabulary.size() + added_tokens.size());
  const auto decoded = [&](const std::string& token) {
    Entry entry{token, token};
    for (const Transform& transform : transforms) transform(entry);
    return entry;
  };
  for (const auto& [token, id] : vocabulary) table.assign(id, decoded(token));
  for (const AddedToken& token : added_tokens) {
    table.assign(token.id, token.special ? Entry{.special = true} : decoded(token.content));
  }
  return table;
}

}  // namespace cria::tokenizer
