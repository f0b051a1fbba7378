#pragma once

#include <functional>

#include "cria/hub.h"
#include "engine/hub/cache.h"
#include "engine/hub/remote.h"

namespace cria::hub {

using ProgressCallback = std::function<void(const Progress&)>;

/// Puts `file` into the cache. It gets its final name only once it is verified, so wherever this is
/// interrupted, it leaves at most a partial file for the next call to resume.
void download(Remote& remote, const Cache& cache, const RemoteFile& file,
              const ProgressCallback& on_progress);

}  // namespace cria::hub
