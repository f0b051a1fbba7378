#pragma once

#include <filesystem>

#include "engine/hub/repository.h"

namespace cria::hub {

/// Whether the cache has enough of a transformers checkpoint to run it.
bool has_cached_checkpoint(const Repository& repository);

/// The folder of the repository's transformers checkpoint.
std::filesystem::path resolve_checkpoint(const Repository& repository);

}  // namespace cria::hub
