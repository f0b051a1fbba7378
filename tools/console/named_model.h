#pragma once

#include <filesystem>
#include <optional>
#include <string>

namespace cria::console {

/// A model as the command line names it.
struct NamedModel {
  std::string name;  ///< A folder, a GGUF file or a Hub name.
  std::optional<std::string> revision{};
};

/// A Hub name as it is, and of a folder or file only its own: clients have no use for the path.
inline std::string name_in_replies(const std::string& model) {
  if (!std::filesystem::exists(model)) return model;
  return (std::filesystem::absolute(model) / "").lexically_normal().parent_path().filename();
}

}  // namespace cria::console
