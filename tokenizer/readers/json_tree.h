#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cria::tokenizer {

/// A JSON document as one array, in the file's order. With nlohmann's own tree, whose every member
/// is an allocation in a sorted map, a vocabulary would take longer to load than the model.
struct JsonTree {
  enum class Kind : uint8_t { null, boolean, whole, real, string, array, object };

  struct Text {
    uint32_t start = 0;
    uint32_t size = 0;
  };

  struct Node {
    Kind kind = Kind::null;
    uint32_t span = 1;  ///< Itself and its descendants, which follow it.
    Text key;           ///< If it is a member of an object.
    Text string;
    double number = 0;  ///< Or a boolean. `whole` is an integer that is not negative.
  };

  std::vector<Node> nodes;
  std::string texts;

  /// Throws LoadError. `json` is under 4 GiB. Nesting is bounded, so readers may recurse.
  explicit JsonTree(std::string_view json);

  [[nodiscard]] std::string_view view(Text text) const {
    return std::string_view(texts).substr(text.start, text.size);
  }
};

}  // namespace cria::tokenizer
