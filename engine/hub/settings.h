#pragma once

#include <chrono>
#include <filesystem>
#include <string>

namespace cria::hub {

/// What huggingface_hub's environment variables say.
struct Settings {
  std::filesystem::path cache_root;  ///< Absolute.
  std::string endpoint;              ///< Without a trailing slash.
  std::string token;                 ///< Empty for anonymous requests.
  std::string token_source;          ///< The variable or the file that it is from.
  std::string ca_file;               ///< Empty for the system's certificates.
  bool offline = false;
  std::chrono::seconds metadata_timeout{};
  std::chrono::seconds download_timeout{};  ///< Of silence, not of the whole download.

  static Settings from_environment();
};

}  // namespace cria::hub
