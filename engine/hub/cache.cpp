#include "engine/hub/cache.h"

#include <unistd.h>

#include <algorithm>

#include "engine/hub/file.h"
#include "engine/hub/names.h"

namespace cria::hub {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kFolderPrefix = "models--";

std::string folder_name(std::string_view repository) {
  std::string name(repository);
  if (const std::size_t slash = name.find('/'); slash != name.npos) name.replace(slash, 1, "--");
  return std::string(kFolderPrefix) + name;
}

}  // namespace

std::vector<std::string> cached_repositories(const fs::path& root) {
  std::vector<std::string> names;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(root, absent)) {
    std::string name = entry.path().filename();
    if (!name.starts_with(kFolderPrefix)) continue;
    name.erase(0, kFolderPrefix.size());
    if (const std::size_t dashes = name.find("--"); dashes != name.npos)
      name.replace(dashes, 2, "/");
    if (is_repository_name(name)) names.push_back(std::move(name));
  }
  return names;
}

Cache::Cache(const fs::path& root, std::string_view repository)
    : folder_(root / folder_name(repository)), locks_(root / ".locks" / folder_.filename()) {}

fs::path Cache::snapshot(const std::string& commit) const { return folder_ / "snapshots" / commit; }

fs::path Cache::blob(const std::string& etag) const { return folder_ / "blobs" / etag; }

fs::path Cache::lock_file(const std::string& etag) const { return locks_ / (etag + ".lock"); }

/// Outside refs/ and snapshots/, where a leftover would be taken for a branch or a model's file.
fs::path Cache::temporary() const { return folder_ / (random_hex() + ".incomplete"); }

bool Cache::is_writable() const { return eaccess(folder_.c_str(), W_OK) == 0; }

std::optional<std::string> Cache::commit_of(const std::string& revision) const {
  if (is_commit_hash(revision)) return revision;
  std::string commit(trim(read_text(folder_ / "refs" / revision)));
  if (!is_safe_name(commit)) return std::nullopt;
  return commit;
}

std::map<std::string, std::string> Cache::revisions() const {
  std::map<std::string, std::string> by_commit;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder_ / "snapshots", absent)) {
    const std::string commit = entry.path().filename();
    if (is_commit_hash(commit)) by_commit[commit] = commit;
  }
  std::vector<std::string> refs = files_under(folder_ / "refs");
  // The last one for a commit is kept.
  std::ranges::sort(refs, {}, [](const std::string& ref) { return std::pair(ref == "main", ref); });
  for (const std::string& ref : refs) {
    if (const auto commit = commit_of(ref)) by_commit[*commit] = ref;
  }
  return by_commit;
}

void Cache::record_commit(const std::string& revision, const std::string& commit) const {
  if (commit_of(revision) == commit) return;
  const fs::path path = temporary();
  try {
    File ref(path);
    ref.append(commit);
    ref.rename_to(folder_ / "refs" / revision);
  } catch (const fs::filesystem_error&) {
    std::error_code ignored;
    fs::remove(path, ignored);
  }
}

bool Cache::holds(const std::string& commit, const std::string& file) const {
  return fs::is_regular_file(snapshot(commit) / file);
}

void Cache::link(const std::string& commit, const std::string& file,
                 const std::string& etag) const {
  if (holds(commit, file)) return;
  const fs::path entry = snapshot(commit) / file;
  fs::create_directories(entry.parent_path());
  // There may be a link whose blob was deleted, or one that another process has just made.
  const fs::path path = temporary();
  fs::create_symlink(blob(etag).lexically_relative(entry.parent_path()), path);
  std::error_code failure;
  fs::rename(path, entry, failure);
  if (!failure) return;
  fs::remove(path);
  throw fs::filesystem_error("cannot link", entry, failure);
}

fs::path Cache::marker(const std::string& commit, const std::string& file) const {
  return folder_ / ".no_exist" / commit / file;
}

bool Cache::known_absent(const std::string& commit, const std::string& file) const {
  std::error_code unreadable;
  const std::uintmax_t size = fs::file_size(marker(commit, file), unreadable);
  return !unreadable && size > 0;
}

bool Cache::marked_absent(const std::string& commit, const std::string& file) const {
  std::error_code unreadable;
  return fs::exists(marker(commit, file), unreadable);
}

void Cache::record_absent(const std::string& commit, const std::string& file) const try {
  // huggingface_hub asks only whether the marker is a file.
  if (!known_absent(commit, file)) File(marker(commit, file)).append("\n");
} catch (const fs::filesystem_error&) {
  return;  // The marker only saves a request, so a read-only cache does without it.
}

void Cache::forget_absent(const std::string& commit, const std::string& file) const {
  std::error_code ignored;
  fs::remove(marker(commit, file), ignored);
}

}  // namespace cria::hub
