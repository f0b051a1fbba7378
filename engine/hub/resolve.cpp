#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <vector>

#include "cria/hub.h"
#include "engine/hub/cache.h"
#include "engine/hub/checkpoint_files.h"
#include "engine/hub/download.h"
#include "engine/hub/names.h"
#include "engine/hub/remote.h"
#include "engine/hub/settings.h"

namespace cria::hub {
namespace {

namespace fs = std::filesystem;

/// What the cache has of one commit.
struct Snapshot {
  bool can_run = false;
  /// Files that it neither holds nor has recorded as absent. Another client may never have asked
  /// for them, and a mirror's 404 is not recorded.
  std::vector<std::string> unknown;
};

Snapshot inspect(const Cache& cache, const std::optional<std::string>& commit, bool weights) {
  Snapshot snapshot;
  if (!commit) return snapshot;
  const auto missing = obtain_checkpoint(cache.snapshot(*commit), weights, [&](const auto& name) {
    const bool held = cache.holds(*commit, name);
    if (!held && !cache.known_absent(*commit, name)) snapshot.unknown.push_back(name);
    return held;
  });
  snapshot.can_run =
      !missing && (snapshot.unknown.empty() || cache.holds(*commit, "tokenizer.json") ||
                   cache.holds(*commit, "tokenizer.model"));
  return snapshot;
}

std::optional<RemoteFile> find_file(Remote& remote, const Cache& cache, const std::string& commit,
                                    const std::string& name) {
  const std::variant<RemoteFile, Absent> found = remote.find(commit, name);
  if (const auto* file = std::get_if<RemoteFile>(&found)) return *file;
  if (std::get<Absent>(found).is_permanent) cache.record_absent(commit, name);
  return std::nullopt;
}

/// The commit to download, if the Hub has one that is newer than the cached `commit`, or has any of
/// its `unknown` files. There are no retries and no errors, since the cached snapshot can run.
std::optional<std::string> find_update(const Settings& settings, const Cache& cache,
                                       const std::string& repository, const std::string& revision,
                                       const std::string& commit,
                                       const std::vector<std::string>& unknown) try {
  if (revision == commit && unknown.empty()) return std::nullopt;
  std::string latest = Remote(settings, repository, 0).commit_of(revision);
  if (latest != commit) return latest;
  // In parallel, since behind a mirror these requests are made at every start.
  std::vector<std::future<bool>> answers;
  answers.reserve(unknown.size());
  for (const std::string& name : unknown) {
    answers.push_back(std::async(std::launch::async, [&] {
      Remote remote(settings, repository, 0);
      return find_file(remote, cache, commit, name).has_value();
    }));
  }
  if (std::ranges::any_of(answers, &std::future<bool>::get)) return commit;
  return std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

void fill_snapshot(Remote& remote, const Cache& cache, const std::string& repository,
                   const std::string& commit, const Options& options) {
  const auto fetch = [&](const std::string& name) {
    if (cache.holds(commit, name)) return true;
    if (cache.known_absent(commit, name)) return false;
    if (const std::optional<RemoteFile> file = find_file(remote, cache, commit, name)) {
      download(remote, cache, *file, options.on_progress);
    }
    return cache.holds(commit, name);
  };
  if (const auto missing = obtain_checkpoint(cache.snapshot(commit), options.weights, fetch)) {
    throw Error(ErrorCode::not_found,
                fmt::format("{} has no {}; choose a repository with complete safetensors weights",
                            repository, *missing));
  }
}

fs::path resolve_repository(const std::string& repository, const Options& options) {
  const Settings settings = Settings::from_environment();
  const Cache cache(settings.cache_root, repository);
  const std::optional<std::string> cached = cache.commit_of(options.revision);
  const Snapshot snapshot = inspect(cache, cached, options.weights);

  std::optional<std::string> commit;
  if (snapshot.can_run) {
    if (!settings.offline && cache.is_writable()) {
      commit =
          find_update(settings, cache, repository, options.revision, *cached, snapshot.unknown);
    }
    if (!commit) return cache.snapshot(*cached);
  } else if (settings.offline) {
    throw Error(ErrorCode::not_found,
                fmt::format("{} is neither a folder nor complete in the cache at {}; unset "
                            "HF_HUB_OFFLINE to download it",
                            repository, settings.cache_root.string()));
  }

  Remote remote(settings, repository, options.retries);
  if (!commit) commit = remote.commit_of(options.revision);
  fill_snapshot(remote, cache, repository, *commit, options);
  // Last, so that an interrupt never points the revision at half a snapshot. A download without
  // weights leaves the revision at an older commit that has them, which can then still run offline.
  if (options.weights || !inspect(cache, cached, /*weights=*/true).can_run) {
    cache.record_commit(options.revision, *commit);
  }
  return cache.snapshot(*commit);
}

}  // namespace

fs::path resolve(std::string_view model, const Options& options) {
  std::error_code failure;
  const fs::file_status status = fs::status(model, failure);
  if (fs::is_directory(status)) return model;
  if (fs::exists(status)) {
    throw Error(ErrorCode::not_found,
                fmt::format("{:?} is a file; name the folder that holds config.json", model));
  }
  if (!is_repository_name(model)) {
    throw Error(ErrorCode::not_found,
                fmt::format("cannot open the folder {:?} ({}); name a checkpoint folder, or a Hub "
                            "model as owner/name",
                            model, failure.message()));
  }
  if (!is_safe_path(options.revision)) {
    throw Error(ErrorCode::invalid_option,
                fmt::format("revision must be a branch, tag or commit, got {:?}", options.revision),
                "revision");
  }

  try {
    return resolve_repository(std::string(model), options);
  } catch (const fs::filesystem_error& error) {
    throw Error(ErrorCode::download,
                fmt::format("cannot use the download cache at {:?} ({}); set HF_HOME to a folder "
                            "that is writable and has room",
                            error.path1().string(), error.code().message()));
  }
}

}  // namespace cria::hub
