#pragma once

#include <filesystem>

namespace cria::hub {

/// The `flock` that huggingface_hub takes for a blob. It ends with this object or with the process,
/// so it is never stale. It only saves a second download: some cluster file systems refuse it, and
/// others grant it to every caller.
class Lock {
 public:
  explicit Lock(std::filesystem::path path);
  Lock(const Lock&) = delete;
  Lock& operator=(const Lock&) = delete;
  ~Lock();

  /// False only while another holds it.
  [[nodiscard]] bool try_take();

  /// Once taken: whether it keeps the other processes of this machine out.
  [[nodiscard]] bool excludes() const;

 private:
  std::filesystem::path path_;
  int descriptor_ = -1;
  bool held_ = false;
};

}  // namespace cria::hub
