#pragma once

// tokenizer.json has stages, such as "normalizer". Each holds one component, such as NFC, or a
// Sequence of them. This is what the stages' readers share.

#include <string>
#include <string_view>
#include <vector>

#include "tokenizer/algorithms/normalizers.h"
#include "tokenizer/algorithms/pre_tokenizers.h"
#include "tokenizer/readers/files.h"

namespace cria::tokenizer {

/// A top-level key, and the key under which a Sequence there lists its components.
struct Stage {
  std::string_view key;
  std::string_view sequence_key;
};

inline constexpr Stage kNormalizer{"normalizer", "normalizers"};
inline constexpr Stage kPreTokenizer{"pre_tokenizer", "pretokenizers"};
inline constexpr Stage kPostProcessor{"post_processor", "processors"};
inline constexpr Stage kDecoder{"decoder", "decoders"};

/// In order, with every Sequence replaced by its components.
std::vector<JsonView> components_of(JsonView root, Stage stage);

size_t count_components(JsonView root, Stage stage, std::string_view type);

std::string_view type_of(JsonView component);

/// `circumstance` follows the component's name in the message.
[[noreturn]] void refuse(Stage stage, JsonView component, const std::string& circumstance = "");

/// Refuses a stage whose components could together make a text so long that memory runs out.
class GrowthLimit {
 public:
  explicit GrowthLimit(Stage stage) : stage_(stage) {}
  void multiply(double factor);

 private:
  Stage stage_;
  double growth_ = 1;
};

Regex read_pattern(JsonView pattern);
Normalizer read_replace(JsonView component, GrowthLimit& limit);
Metaspace read_metaspace(JsonView component);
std::string read_character(JsonView value);

}  // namespace cria::tokenizer
