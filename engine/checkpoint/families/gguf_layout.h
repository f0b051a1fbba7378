#pragma once

#include <boost/json/fwd.hpp>

#include <string_view>
#include <vector>

namespace cria {

namespace gguf {
class Keys;
}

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
  /// If the file has no pattern, the last layer of each period has no window. 0 is none.
  int window_period = 0;
  bool has_longrope = false;        ///< Whether it may store LongRoPE's factors as tensors.
  bool has_heads_by_layer = false;  ///< Otherwise heads that differ between layers are refused.
  /// Keys that it implements, apart from `numbers`, and for which other families refuse a file.
  std::vector<std::string_view> own_keys;
  /// Null, or the last change to the settings that were made from the file's keys.
  void (*adjust)(const gguf::Keys& keys, boost::json::object& config) = nullptr;

  std::vector<Name> tensors;  ///< Those outside the layers.
  /// Between a layer's number and ".weight" or ".bias". If attn_qkv is not among them, it may stand
  /// for attn_q, attn_k and attn_v.
  std::vector<Name> layer_modules;
  /// All that follows a layer's number, for those whose two names end differently.
  std::vector<Name> layer_tensors;
  /// Whether the halves of each query and key head are interleaved, for llama.cpp's usual RoPE.
  bool interleaves_heads = false;
  bool biases_optional = false;  ///< Whether one that the file lacks is zero.
};

}  // namespace cria
