#include <fmt/format.h>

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

enum class Cached {
  no,
  /// The model can run, but nobody has asked the Hub about some optional file. Other clients
  /// leave snapshots so.
  essentials,
  completely,
};

Cached inspect(const Cache& cache, const std::string& commit, bool weights) {
  bool all_known = true;
  const auto missing = obtain_checkpoint(cache.snapshot(commit), weights, [&](const auto& name) {
    const bool held = cache.holds(commit, name);
    all_known = all_known && (held || cache.known_absent(commit, name));
    return held;
  });
  if (missing) return Cached::no;
  if (all_known) return Cached::completely;
  const bool has_tokenizer =
      cache.holds(commit, "tokenizer.json") || cache.holds(commit, "tokenizer.model");
  return has_tokenizer ? Cached::essentials : Cached::no;
}

/// One try only, for a caller that can do without the Hub.
bool hub_serves(const Settings& settings, const std::string& repository,
                const std::string& commit) {
  try {
    return Remote(settings, repository, 0).commit_of(commit) == commit;
  } catch (const Error&) {
    return false;
  }
}

void fill_snapshot(Remote& remote, const Cache& cache, const std::string& repository,
                   const std::string& commit, const Options& options) {
  const auto fetch = [&](const std::string& name) {
    if (cache.holds(commit, name)) return true;
    if (cache.known_absent(commit, name)) return false;
    const std::optional<RemoteFile> file = remote.find(commit, name);
    if (file) {
      download(remote, cache, *file, options.on_progress);
    } else {
      cache.record_absent(commit, name);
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
  std::optional<std::string> commit = cache.commit_of(options.revision);
  const Cached cached = commit ? inspect(cache, *commit, options.weights) : Cached::no;

  if (cached == Cached::completely) return cache.snapshot(*commit);
  if (cached == Cached::essentials &&
      (settings.offline || !hub_serves(settings, repository, *commit))) {
    return cache.snapshot(*commit);
  }
  if (settings.offline) {
    throw Error(ErrorCode::not_found,
                fmt::format("{} is neither a folder nor complete in the cache at {}; unset "
                            "HF_HUB_OFFLINE to download it",
                            repository, settings.cache_root.string()));
  }

  Remote remote(settings, repository, options.retries);
  // A snapshot that can run keeps its commit, so a moved branch never costs a second download.
  if (cached == Cached::no) commit = remote.commit_of(options.revision);
  fill_snapshot(remote, cache, repository, *commit, options);
  // Last, so that an interrupt never points the revision at half a snapshot.
  cache.record_commit(options.revision, *commit);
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
    throw Error(
        ErrorCode::invalid_option,
        fmt::format("revision must be a branch, tag or commit, got {:?}", options.revision));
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
