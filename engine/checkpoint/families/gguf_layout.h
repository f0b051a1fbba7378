#pragma once

#include <string_view>
#include <vector>

namespace cria {

/// How llama.cpp stores a family, beyond the sizes and RoPE settings that all GGUF files share.
/// From this, a file is made to speak as transformers does.
struct GgufLayout {
  struct Name {
    std::string_view gguf;
    std::string_view transformers;
    bool transposed = false;  ///< Whether transformers stores the matrix as [inputs][outputs].
  };

  struct Number {
    std::string_view gguf;  ///< After the architecture and a dot.
    std::string_view transformers;
    bool required = true;
  };

  std::string_view architecture;  ///< general.architecture; empty if no GGUF holds the family.
  std::vector<Number> numbers;
  std::vector<std::string_view> switches_on;  ///< Keys that are refused if they are false.
  /// Whether it reads sliding_window and layer_types. Of two families with one architecture, this
  /// picks the one for a file that states a window.
  bool has_windows = false;

  std::vector<Name> tensors;  ///< Those outside the layers.
  /// Between a layer's number and ".weight" or ".bias". If attn_qkv is not among them, it may stand
  /// for attn_q, attn_k and attn_v.
  std::vector<Name> layer_modules;
  /// Whether the halves of each query and key head are interleaved, for llama.cpp's usual RoPE.
  bool interleaves_heads = false;
  bool biases_optional = false;  ///< Whether one that the file lacks is zero.
};

}  // namespace cria
