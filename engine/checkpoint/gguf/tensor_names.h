#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/checkpoint/families/family.h"
#include "engine/checkpoint/gguf/stored_tensors.h"

namespace cria::gguf {

/// Llama 3's divisors for RoPE, which transformers has among its settings.
inline constexpr std::string_view kRopeFreqs = "rope_freqs.weight";
// LongRoPE's, likewise.
inline constexpr std::string_view kShortFactors = "rope_factors_short.weight";
inline constexpr std::string_view kLongFactors = "rope_factors_long.weight";

/// A file's tensors with the names, and in the order of rows, that they have in transformers.
class RenamedTensors {
 public:
  /// Refuses a tensor for which the family has no name. `file_name` is for messages.
  RenamedTensors(std::string file_name, const Family& family,
                 const std::vector<HeadShape>& layer_heads, const StoredTensors& stored);

  // As in `Source`.
  [[nodiscard]] std::vector<std::string> names() const;
  [[nodiscard]] Tensor locate(const std::string& name, int rows, int columns) const;
  [[nodiscard]] Tensor locate_stack(const std::string& name, int count, int rows,
                                    int columns) const;

 private:
  struct Entry {
    StoredTensor stored;
    bool transposed = false;
    /// Set for queries, keys and values, which are then a share of `stored_rows`.
    std::optional<Share> share;
    int stored_rows = 0;
  };

  /// Returns false if the family has no name for it.
  bool add_from_layer(const Family& family, const std::vector<HeadShape>& layer_heads,
                      const StoredTensor& tensor);
  [[nodiscard]] Error error(const std::string& name, std::string_view problem) const;
  [[nodiscard]] const Entry& entry_of(const std::string& name) const;
  void add(const std::string& name, const Entry& entry);

  std::string file_name_;
  bool biases_optional_;
  std::map<std::string, Entry> entries_;
};

}  // namespace cria::gguf
