#include <algorithm>
#include <map>
#include <tuple>

#include "cria/hub.h"
#include "engine/base/errors.h"
#include "engine/base/guest.h"
#include "engine/hub/cache.h"
#include "engine/hub/checkpoint_files.h"
#include "engine/hub/file.h"
#include "engine/hub/gguf_names.h"
#include "engine/hub/settings.h"

namespace cria::hub {
namespace {

namespace fs = std::filesystem;

/// Nothing if the snapshot lacks a file that an engine needs.
std::optional<std::uint64_t> checkpoint_bytes(const fs::path& snapshot) try {
  std::map<std::string, std::uint64_t> sizes;
  const auto missing = obtain_checkpoint(snapshot, /*weights=*/true, [&](const std::string& name) {
    std::error_code absent;
    const std::uint64_t size = fs::file_size(snapshot / name, absent);
    if (!absent) sizes[name] = size;
    return !absent;
  });
  if (missing || !holds_tokenizer(snapshot)) return std::nullopt;
  std::uint64_t total = 0;
  for (const auto& [name, size] : sizes) total += size;
  return total;
} catch (const Error&) {
  return std::nullopt;  // a damaged index
}

/// Nothing if a part is missing.
std::optional<std::uint64_t> gguf_bytes(const fs::path& snapshot, const std::string& model) {
  std::uint64_t total = 0;
  for (const std::string& part : gguf_parts(model)) {
    std::error_code absent;
    total += fs::file_size(snapshot / part, absent);
    if (absent) return std::nullopt;
  }
  return total;
}

void add_models_of(const fs::path& root, const std::string& repository,
                   std::vector<CachedModel>& models) {
  const Cache cache(root, repository);
  for (const auto& [commit, revision] : cache.revisions()) {
    const fs::path snapshot = cache.snapshot(commit);
    if (const auto bytes = checkpoint_bytes(snapshot)) {
      models.push_back({repository, revision, snapshot, *bytes});
    }
    const std::vector<std::string> ggufs = gguf_models(files_under(snapshot));
    for (const std::string& file : ggufs) {
      if (const auto bytes = gguf_bytes(snapshot, file)) {
        models.push_back(
            {repository + ':' + tag_of(file, ggufs), revision, snapshot / file, *bytes});
      }
    }
  }
}

}  // namespace

std::vector<CachedModel> cached_models() {
  const Uncancellable uncancellable;
  return throwing_only_errors([] {
    const fs::path root = Settings::from_environment().cache_root;
    std::vector<CachedModel> models;
    for (const std::string& repository : cached_repositories(root)) {
      try {
        add_models_of(root, repository, models);
      } catch (const fs::filesystem_error&) {
        continue;  // it is another user's, or is being deleted
      }
    }
    std::ranges::sort(models, {}, [](const CachedModel& model) {
      return std::tuple(model.name, model.revision != Options().revision, model.revision);
    });
    return models;
  });
}

}  // namespace cria::hub
