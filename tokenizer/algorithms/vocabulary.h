#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cria::tokenizer {

/// Ids by their tokens. Loading looks up three tokens for each merge, and spends most of its time
/// on that, so this is a flat table, which takes fewer trips to memory than `std::unordered_map`.
class Vocabulary {
 public:
  struct Entry {
    std::string token;
    int32_t id;
  };

  /// With room for `expected` tokens.
  explicit Vocabulary(size_t expected = 0);

  /// A token that is there already takes the new id.
  void assign(std::string_view token, int32_t id);

  [[nodiscard]] std::optional<int32_t> find(std::string_view token) const;
  [[nodiscard]] bool contains(std::string_view token) const { return find(token).has_value(); }
  [[nodiscard]] size_t size() const { return entries_.size(); }

  // In the order of their first assignment.
  [[nodiscard]] auto begin() const { return entries_.begin(); }
  [[nodiscard]] auto end() const { return entries_.end(); }

 private:
  static constexpr uint32_t kFree = UINT32_MAX;

  struct Bucket {
    uint32_t hash = 0;
    uint32_t entry = kFree;
  };

  /// The one that holds the token, or else the free one where it would go.
  [[nodiscard]] size_t bucket_of(std::string_view token, uint32_t hash) const;
  void grow();

  std::vector<Entry> entries_;
  std::vector<Bucket> buckets_;  // probed linearly; a power of two, and at most half full
};

}  // namespace cria::tokenizer
