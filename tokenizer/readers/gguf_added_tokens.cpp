#include "tokenizer/readers/gguf_added_tokens.h"

#include <string>
#include <utility>

#include "engine/base/parsing.h"
#include "tokenizer/algorithms/pre_tokenizers.h"

namespace cria::tokenizer {
namespace {

/// Which added tokens take the white space beside them.
enum class Stripping { none, phi3, phi4, phi4_mini };

Stripping stripping_of(const GgufFile& file) {
  if (file.find<std::string_view>("general.architecture") == "phi3") {
    if (file.find<std::string_view>("tokenizer.ggml.model") == "llama") return Stripping::phi3;
    const bool is_mini = file.find<std::string_view>("tokenizer.ggml.pre") == "gpt-4o";
    return is_mini ? Stripping::phi4_mini : Stripping::phi4;
  }
  // Phi-3 was also published in Llama's shape, where only the name tells.
  const std::string name = lower_case(file.find<std::string_view>("general.name").value_or(""));
  const bool is_phi3 =
      name.find("phi-3") != std::string::npos || name.find("phi3") != std::string::npos;
  return is_phi3 ? Stripping::phi3 : Stripping::none;
}

bool strips_after(Stripping stripping, std::string_view token) {
  if (stripping == Stripping::none || stripping == Stripping::phi4) {
    return stripping == Stripping::phi4;
  }
  return token != "<unk>" && token != "<s>" && token != "<|endoftext|>" &&
         token != "<|endofprompt|>";
}

}  // namespace

std::vector<AddedToken> read_gguf_added_tokens(const GgufFile& file,
                                               const GgufVocabulary& vocabulary) {
  const Stripping stripping = stripping_of(file);
  std::vector<AddedToken> tokens;
  for (int32_t id = 0; id < std::ssize(vocabulary.pieces); ++id) {
    const auto& [text, score, kind] = vocabulary.pieces[id];
    if (!is_special_kind(kind) && kind != PieceKind::user_defined) continue;
    tokens.push_back({.content = std::string(text),
                      .id = id,
                      .special = is_special_kind(kind),
                      .lstrip = stripping == Stripping::phi4,
                      .rstrip = strips_after(stripping, text)});
  }
  return tokens;
}

void restore_marked_runs(std::vector<AddedToken>& tokens) {
  std::vector<AddedToken> after_normalizing;
  for (AddedToken& token : tokens) {
    if (token.special || token.content.find_first_not_of(' ') != std::string::npos) continue;
    append_marking_spaces(std::exchange(token.content, {}), kSpaceMark, token.content);
    // This stands in for the checkpoint's merges of spaces, which the converter drops.
    after_normalizing.emplace_back(token).normalized = true;
  }
  tokens.insert(tokens.end(), after_normalizing.begin(), after_normalizing.end());
}

}  // namespace cria::tokenizer
