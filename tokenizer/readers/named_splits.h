#pragma once

// A GGUF file does not hold the patterns that cut its text into words. It only names them.

#include <array>
#include <string_view>

namespace cria::tokenizer {

inline constexpr std::string_view kGpt2Pattern =
    R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

/// What such a name says of a byte-level tokenizer.
struct NamedSplit {
  std::string_view names;  ///< Each has a space on both sides.
  /// Each cuts the words that the one before left. Those that are not needed are empty.
  std::array<std::string_view, 6> patterns;
  bool ignores_merges = false;
  // These two apply unless the file says otherwise.
  bool adds_bos = false;
  bool composes = false;  ///< Whether text is put in NFC.
};

/// `name` is the value of tokenizer.ggml.pre. Null if it is unknown.
const NamedSplit* find_named_split(std::string_view name);

}  // namespace cria::tokenizer
