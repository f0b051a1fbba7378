#pragma once

#include <cstdint>
#include <filesystem>
#include <vector>

namespace cria::hub {

/// The unfinished downloads of one blob, as they were when this was made. Each download writes a
/// file of its own, `ETAG.HEX.incomplete` as in huggingface_hub, since the blob's lock may not
/// exclude. So any of these may still be growing.
class PartialFiles {
 public:
  /// Passes over those that are longer than the blob's `size`.
  PartialFiles(std::filesystem::path blob, std::uint64_t size);

  [[nodiscard]] std::uint64_t longest_size() const;

  /// The path for a new download. If it can be done, that file starts with the longest one's bytes.
  /// `exclusive` is whether the caller holds a lock that keeps this machine's other processes out.
  [[nodiscard]] std::filesystem::path start_own(bool exclusive) const;

  /// For when the blob is complete. Removes those that have not grown.
  void remove_abandoned() const;

 private:
  struct Entry {
    std::filesystem::path path;
    std::uint64_t size;
  };

  std::filesystem::path blob_;
  std::vector<Entry> entries_;  // longest first; none is empty
};

}  // namespace cria::hub
