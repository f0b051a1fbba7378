#include "tokenizer/algorithms/character_map.h"

#include <algorithm>
#include <cstring>

#include "engine/base/utf8.h"
#include "tokenizer/errors.h"

namespace cria::tokenizer {
namespace {

// For either side of a rule. The longest in NFKC has 33 bytes.
constexpr size_t kLongestRule = 256;

/// A cell of the trie, as the darts-clone library packs it. The child of the node at `index` is at
/// `index ^ offset() ^ byte`, if the cell there has that byte for its label. Its value is the cell
/// for byte 0.
struct TrieCell {
  uint32_t bits;

  [[nodiscard]] uint32_t label() const { return bits & 0x8000'00FF; }  // no byte, if it is a value
  [[nodiscard]] bool has_value() const { return (bits & 0x100) != 0; }
  [[nodiscard]] uint32_t offset() const { return (bits >> 10) << ((bits & 0x200) != 0 ? 8 : 0); }
  [[nodiscard]] uint32_t value() const { return bits & 0x7FFF'FFFF; }
};

[[noreturn]] void throw_damaged_map() { throw_damaged("the normalizer's rules are damaged"); }

void check_replacements(std::string_view rest) {
  while (!rest.empty()) {
    const size_t size = rest.find('\0');
    if (size == std::string_view::npos) throw_damaged_map();
    if (size > kLongestRule) {
      throw_unsupported("a normalizer's rule of over " + std::to_string(kLongestRule) + " bytes");
    }
    for (size_t at = 0; at < size;) {
      const Utf8Prefix character = scan_utf8(rest.substr(at));
      if (character.kind != Utf8Prefix::Kind::character) throw_damaged_map();
      at += character.size;
    }
    rest.remove_prefix(size + 1);
  }
}

}  // namespace

CharacterMap::CharacterMap(std::string_view compiled) {
  if (compiled.empty()) return;
  uint32_t trie_bytes = 0;
  if (compiled.size() < sizeof trie_bytes) throw_damaged_map();
  std::memcpy(&trie_bytes, compiled.data(), sizeof trie_bytes);
  compiled.remove_prefix(sizeof trie_bytes);
  if (trie_bytes < sizeof(TrieCell) || trie_bytes >= compiled.size()) throw_damaged_map();
  trie_.resize(trie_bytes / sizeof(TrieCell));
  std::memcpy(trie_.data(), compiled.data(), trie_.size() * sizeof(TrieCell));
  replacements_ = compiled.substr(trie_bytes);
  check_replacements(replacements_);
}

CharacterMap::Rule CharacterMap::rule_at(std::string_view text) const {
  const auto cell = [&](uint32_t index) {
    return TrieCell{index < trie_.size() ? trie_[index] : UINT32_MAX};
  };
  const auto is_boundary = [](std::string_view of, size_t at) {
    return at == of.size() || (at < of.size() && !is_continuation(of[at]));
  };
  const size_t first = scan_utf8(text).size;
  Rule longest{first, text.substr(0, first)};
  uint32_t children = cell(0).offset();
  for (size_t size = 1; size <= std::min(text.size(), kLongestRule); ++size) {
    const auto byte = static_cast<unsigned char>(text[size - 1]);
    const TrieCell node = cell(children ^ byte);
    if (node.label() != byte) break;
    children ^= byte ^ node.offset();
    if (!node.has_value()) continue;
    // Only in a damaged trie can either be false.
    const uint32_t start = cell(children).value();
    if (is_boundary(text, size) && is_boundary(replacements_, start)) {
      longest = {size, &replacements_[start]};
    }
  }
  return longest;
}

}  // namespace cria::tokenizer
