#pragma once

#include <cstdint>
#include <filesystem>

#include "engine/hub/remote.h"

namespace cria::hub {

/// A temporary folder of files that stand in for weights which have not been downloaded. Each has
/// the real file's size and header, and a hole in place of the tensors, so it takes little room.
/// The folder is marked, so that `Engine` refuses it.
class StandIns {
 public:
  StandIns() = default;
  StandIns(const StandIns&) = delete;
  StandIns& operator=(const StandIns&) = delete;
  ~StandIns() { clear(); }

  /// `file` is a safetensors or a GGUF file. The error is `invalid_option` if a download could work
  /// all the same.
  void add(Remote& remote, const RemoteFile& file);

  /// Removes all that has been added.
  void clear();

  /// The folder, after linking into it whatever else `snapshot` holds. If nothing has been added,
  /// `snapshot` itself.
  [[nodiscard]] std::filesystem::path over(const std::filesystem::path& snapshot) const;

  /// The size of the real files.
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }

 private:
  std::filesystem::path folder_;  // made when it is first needed
  std::uint64_t bytes_ = 0;
};

}  // namespace cria::hub
