#include "engine/hub/partial_files.h"

#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <ranges>
#include <string>
#include <utility>

#include "engine/hub/file.h"
#include "engine/hub/names.h"

namespace cria::hub {
namespace {

namespace fs = std::filesystem;

/// ETAG.HEX.incomplete, or the ETAG.incomplete of older clients.
bool is_partial_file_of(const fs::path& blob, const fs::path& file) {
  if (file.extension() != ".incomplete") return false;
  const fs::path stem = file.stem();
  const std::string mark(trim(stem.extension().native(), "."));
  return stem == blob.filename() || (stem.stem() == blob.filename() && is_hex(mark, mark.size()));
}

/// Hexadecimal digits that the processes of one running kernel share, in any container.
std::string machine_mark() { return read_text("/proc/sys/kernel/random/boot_id").substr(0, 8); }

/// A download that is still alive would have written or given up by now.
bool is_long_idle(const fs::path& file) {
  std::error_code gone;
  const fs::file_time_type written = fs::last_write_time(file, gone);
  return !gone && fs::file_time_type::clock::now() - written > std::chrono::minutes(30);
}

}  // namespace

PartialFiles::PartialFiles(fs::path blob, std::uint64_t size) : blob_(std::move(blob)) {
  std::error_code gone;
  for (const fs::directory_entry& entry : fs::directory_iterator(blob_.parent_path(), gone)) {
    if (!is_partial_file_of(blob_, entry.path())) continue;
    const std::uint64_t held = entry.file_size(gone);
    if (!gone && held > 0 && held <= size) entries_.push_back({entry.path(), held});
  }
  std::ranges::sort(entries_, std::greater(), &Entry::size);
}

std::uint64_t PartialFiles::longest_size() const {
  return entries_.empty() ? 0 : entries_.front().size;
}

fs::path PartialFiles::start_own(bool exclusive) const {
  // Only a holder of the exclusive lock gives its file the machine's mark. So the next holder knows
  // that nothing writes to a file with that mark, and takes it over. Any other is copied, unless
  // it has long been idle.
  const std::string mark = exclusive ? machine_mark() : "";
  const std::string prefix = blob_.native() + "." + mark;
  fs::path own = prefix + random_hex() + ".incomplete";
  if (entries_.empty()) return own;

  const fs::path& longest = entries_.front().path;
  std::error_code failure;
  // Otherwise every interruption would leave a further copy, until the disk is full.
  for (const Entry& entry : entries_ | std::views::drop(1)) {
    if (is_long_idle(entry.path)) fs::remove(entry.path, failure);
  }
  const bool is_free =
      (!mark.empty() && longest.native().starts_with(prefix)) || is_long_idle(longest);
  if (is_free && eaccess(longest.c_str(), W_OK) == 0) {
    fs::rename(longest, own, failure);
  } else {
    fs::copy_file(longest, own, failure);
  }
  if (failure) fs::remove(own, failure);
  return own;
}

void PartialFiles::remove_abandoned() const {
  std::error_code ignored;
  for (const Entry& entry : entries_) {
    if (fs::file_size(entry.path, ignored) == entry.size) fs::remove(entry.path, ignored);
  }
}

}  // namespace cria::hub
