#include "engine/hub/download.h"

#include <fmt/format.h>

#include <chrono>
#include <thread>

#include "engine/base/readable.h"
#include "engine/hub/digest.h"
#include "engine/hub/file.h"
#include "engine/hub/lock.h"
#include "engine/hub/partial_files.h"

namespace cria::hub {
namespace {

namespace fs = std::filesystem;

/// Never reports the whole size: `download` does that once, when the file has been verified.
void report_partial(const RemoteFile& file, std::uint64_t received,
                    const ProgressCallback& on_progress) {
  if (!on_progress || (file.size && received >= *file.size)) return;
  on_progress(
      {.file = file.name, .received_bytes = received, .total_bytes = file.size.value_or(0)});
}

/// Takes the lock. While another process holds it, reports that process's progress, so that the
/// wait does not look like a hang. Returns whether there was a wait.
bool acquire(Lock& lock, const fs::path& blob, const RemoteFile& file,
             const ProgressCallback& on_progress) {
  bool waited = false;
  while (!lock.try_take()) {
    waited = true;
    report_partial(file, PartialFiles(blob, UINT64_MAX).longest_size(), on_progress);
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  return waited;
}

/// Appends what `partial` lacks. Returns whether it is then the file that the Hub described.
bool complete(Remote& remote, const RemoteFile& file, File& partial,
              const ProgressCallback& on_progress) {
  if (partial.size() != file.size) {
    remote.read(file, partial.size(), [&](std::uint64_t offset, std::string_view bytes) {
      const std::uint64_t end = offset + bytes.size();
      if (offset == 0) partial.clear();
      if (file.size && end > *file.size) {
        throw Error(ErrorCode::download,
                    fmt::format("the server sent more than the {} of {}; check your proxy",
                                readable_bytes(*file.size), file.name));
      }
      partial.append(bytes);
      report_partial(file, end, on_progress);
    });
  }
  return (!file.size || partial.size() == *file.size) && matches_etag(partial.path(), file.etag);
}

/// A download that got no bytes leaves nothing to resume.
struct RemoveIfEmpty {
  fs::path path;
  ~RemoveIfEmpty() {
    std::error_code ignored;
    if (fs::file_size(path, ignored) == 0) fs::remove(path, ignored);
  }
};

void fetch_blob(Remote& remote, const fs::path& blob, const RemoteFile& file, const Lock& lock,
                const ProgressCallback& on_progress) try {
  const PartialFiles earlier(blob, file.size.value_or(UINT64_MAX));
  File partial(earlier.start_own(lock.excludes()));
  const RemoveIfEmpty tidy{partial.path()};
  const auto arrives = [&] {
    return complete(remote, file, partial, on_progress) || fs::exists(blob);
  };
  // What an earlier run left may be damaged, so a failed resumption gets a try from the start.
  const bool resumable = file.size && partial.size() > 0 && partial.size() <= *file.size;
  if (!resumable || !arrives()) {
    partial.clear();
    if (!arrives()) {
      fs::remove(partial.path());
      throw Error(ErrorCode::download,
                  fmt::format("{} arrived damaged: its size or hash is not what the Hub states; "
                              "try again, and check your proxy",
                              file.name));
    }
  }
  // Where the lock does not exclude, another process may have finished first, and be reading it.
  if (fs::exists(blob)) {
    fs::remove(partial.path());
  } else {
    partial.rename_to(blob);
  }
  earlier.remove_abandoned();
} catch (const fs::filesystem_error&) {
  // That process may also have taken this one's file for abandoned.
  if (!fs::exists(blob)) throw;
}

}  // namespace

void download(Remote& remote, const Cache& cache, const RemoteFile& file,
              const ProgressCallback& on_progress) {
  const fs::path blob = cache.blob(file.etag);
  Lock lock(cache.lock_file(file.etag));
  const bool waited = acquire(lock, blob, file, on_progress);
  // The lock's last holder, or another commit with the same file, may have fetched the blob.
  const bool missing = !fs::exists(blob);
  if (missing) fetch_blob(remote, blob, file, lock, on_progress);
  cache.link(file.commit, file.name, file.etag);

  if (on_progress && (missing || waited)) {
    const std::uint64_t size = fs::file_size(blob);
    on_progress({.file = file.name, .received_bytes = size, .total_bytes = size});
  }
}

}  // namespace cria::hub
