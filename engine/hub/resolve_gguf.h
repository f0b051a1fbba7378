#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "engine/hub/repository.h"

namespace cria::hub {

/// The GGUF file that `tag` names, or its first part.
std::filesystem::path resolve_gguf(const Repository& repository, std::string_view tag);

/// The same for a name without a tag. Nothing, unless the repository is known to hold GGUFs and no
/// safetensors.
std::optional<std::filesystem::path> resolve_if_only_ggufs(const Repository& repository);

}  // namespace cria::hub
