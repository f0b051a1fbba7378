#include "engine/hub/resolve_checkpoint.h"

#include <fmt/format.h>

#include <algorithm>
#include <future>
#include <list>
#include <vector>

#include "engine/base/thread.h"
#include "engine/hub/checkpoint_files.h"
#include "engine/hub/gguf_names.h"

namespace cria::hub {
namespace {

/// What the cache has of one commit.
struct Snapshot {
  bool can_run = false;
  /// Files that it neither holds nor knows to be absent. Another client may never have asked for
  /// them, a mirror's 404 is not recorded, and an empty marker may be wrong.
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
  const bool are_marked = std::ranges::all_of(snapshot.unknown, [&](const std::string& name) {
    return cache.marked_absent(*commit, name);
  });
  snapshot.can_run = !missing && (are_marked || holds_tokenizer(cache.snapshot(*commit)));
  return snapshot;
}

/// The commit to download, if the Hub has one that is newer than the cached one, or has any of its
/// `unknown` files. There are no retries and no errors, since the cached snapshot can run.
std::optional<std::string> find_update(const Repository& repository,
                                       const std::vector<std::string>& unknown) try {
  const std::string& revision = repository.options.revision;
  const std::string& commit = *repository.cached_commit;
  if (revision == commit && unknown.empty()) return std::nullopt;
  std::string latest = repository.connect_briefly().commit_of(revision);
  if (latest != commit) return latest;
  // In parallel, since behind a mirror these requests are made at every start.
  std::vector<std::future<bool>> answers;
  std::list<Thread> askers;
  for (const std::string& name : unknown) {
    std::packaged_task<bool()> ask([&] {
      Remote remote = repository.connect_briefly();
      return repository.find(remote, commit, name).has_value();
    });
    answers.push_back(ask.get_future());
    askers.emplace_back(std::move(ask));
  }
  if (std::ranges::any_of(answers, &std::future<bool>::get)) return commit;
  return std::nullopt;
} catch (const Error&) {
  return std::nullopt;
}

std::filesystem::path fetch_checkpoint(Remote& remote, const Repository& repository,
                                       const std::string& commit) {
  const auto& [name, options, stand_ins, settings, cache, cached] = repository;
  const auto fetch = [&](const std::string& file) {
    return repository.fetch(remote, commit, file);
  };
  if (const auto missing = obtain_checkpoint(cache.snapshot(commit), options.weights, fetch)) {
    throw Error(ErrorCode::not_found,
                fmt::format("{} has no {}; choose a repository with complete safetensors weights",
                            name, *missing));
  }
  // Last, so that an interrupt never points the revision at half a snapshot. A download without
  // weights leaves the revision at an older commit that has them, which can then still run offline.
  const bool has_weights = options.weights && !repository.lacks_weights();
  const bool older_has_weights = inspect(cache, cached, /*weights=*/true).can_run ||
                                 !gguf_models(repository.cached_files()).empty();
  if (has_weights || !older_has_weights) cache.record_commit(options.revision, commit);
  return repository.folder(commit);
}

/// `held` is a commit whose snapshot can run.
std::filesystem::path update_checkpoint(const Repository& repository, const std::string& held,
                                        const std::string& latest) {
  return repository.update_or_keep(repository.cache.snapshot(held), [&](Remote& remote) {
    return fetch_checkpoint(remote, repository, latest);
  });
}

}  // namespace

bool has_cached_checkpoint(const Repository& repository) {
  return inspect(repository.cache, repository.cached_commit, repository.options.weights).can_run;
}

std::filesystem::path resolve_checkpoint(const Repository& repository) {
  const auto& [name, options, stand_ins, settings, cache, cached] = repository;
  if (const Snapshot snapshot = inspect(cache, cached, options.weights); snapshot.can_run) {
    const bool may_update = !settings.offline && cache.is_writable();
    const auto latest = may_update ? find_update(repository, snapshot.unknown) : std::nullopt;
    return latest ? update_checkpoint(repository, *cached, *latest) : cache.snapshot(*cached);
  }
  if (settings.offline) {
    throw Error(ErrorCode::not_found,
                fmt::format("{} is neither a folder nor complete in the cache at {}; unset "
                            "HF_HUB_OFFLINE to download it",
                            name, settings.cache_root.string()));
  }
  Remote remote = repository.connect();
  const std::string commit = remote.commit_of(options.revision);
  // It may have been downloaded by its hash, or for another revision.
  if (inspect(cache, commit, options.weights).can_run) {
    return update_checkpoint(repository, commit, commit);
  }
  return fetch_checkpoint(remote, repository, commit);
}

}  // namespace cria::hub
