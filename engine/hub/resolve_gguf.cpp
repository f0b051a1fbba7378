#include "engine/hub/resolve_gguf.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <vector>

#include "engine/hub/download.h"
#include "engine/hub/gguf_names.h"
#include "engine/hub/resolve_checkpoint.h"

namespace cria::hub {
namespace {

namespace fs = std::filesystem;

/// The tokenizer is in the first part.
std::vector<std::string> wanted_parts(const Repository& repository, const std::string& model) {
  return repository.options.weights ? gguf_parts(model) : std::vector{model};
}

std::optional<fs::path> find_cached_gguf(const Repository& repository, std::string_view tag) {
  std::vector<std::string> models = gguf_models(repository.cached_files());
  std::erase_if(models, [&](const std::string& model) {
    return !std::ranges::all_of(wanted_parts(repository, model), [&](const std::string& part) {
      return repository.cache.holds(*repository.cached_commit, part);
    });
  });
  const std::vector<std::string> found = find_tagged(models, tag);
  if (found.size() != 1) return std::nullopt;
  return repository.cache.snapshot(*repository.cached_commit) / found.front();
}

/// For when there is something else to do without it, so there are no retries and no errors.
std::optional<Listing> try_listing(const Repository& repository) try {
  if (repository.settings.offline) return std::nullopt;
  return repository.connect_briefly().list(repository.options.revision);
} catch (const Error&) {
  return std::nullopt;
}

/// For when all that is left is an error. A Hub that is out of reach is then the truer one.
std::optional<Listing> listing_if_any(const Repository& repository) try {
  if (repository.settings.offline) return std::nullopt;
  return repository.connect().list(repository.options.revision);
} catch (const Error& error) {
  if (error.code() != ErrorCode::not_found) throw;
  return std::nullopt;
}

bool has_safetensors(const Listing& listing) {
  return std::ranges::any_of(
      listing.files, [](const std::string& file) { return file.ends_with(".safetensors"); });
}

/// With both of these recorded as absent, a name with no tag is known to mean a GGUF.
constexpr const char* kCheckpointFiles[] = {"model.safetensors", "model.safetensors.index.json"};

bool known_to_have_only_ggufs(const Repository& repository) {
  return repository.cached_commit && std::ranges::all_of(kCheckpointFiles, [&](const char* file) {
           return repository.cache.marked_absent(*repository.cached_commit, file);
         });
}

std::string choose_gguf(const Repository& repository, const Listing& listing,
                        std::string_view tag) {
  const std::vector<std::string> models = gguf_models(listing.files);
  const std::vector<std::string> found = find_tagged(models, tag);
  if (found.size() == 1) return found.front();
  if (models.empty()) {
    throw Error(ErrorCode::not_found,
                fmt::format("{} has no GGUF files; leave out \":{}\" and set quantize to int4 or "
                            "int8, or name a repository that has",
                            repository.name, tag));
  }
  throw Error(ErrorCode::not_found,
              fmt::format("{0} has {1} for {2}; give {0}:NAME, with the name or the type of one of "
                          "these: {3}",
                          repository.name, found.empty() ? "no GGUF" : "several GGUFs",
                          tag.empty() ? "Q4_K_M or Q8_0" : tag,
                          fmt::join(found.empty() ? models : found, ", ")));
}

/// A revision has one commit in the cache, but a repository of GGUFs holds many models. Those that
/// were downloaded earlier and have not changed move with it, so that they still run offline.
void keep_earlier_files(Remote& remote, const Repository& repository, const Listing& listing) {
  if (repository.cached_commit == listing.commit) return;
  for (const std::string& name : repository.cached_files()) {
    if (std::ranges::count(listing.files, name) == 0) continue;
    const std::optional<RemoteFile> file = repository.find(remote, listing.commit, name);
    if (file && fs::exists(repository.cache.blob(file->etag))) {
      download(remote, repository.cache, *file, {});
    }
  }
}

void move_revision(Remote& remote, const Repository& repository, const Listing& listing) {
  keep_earlier_files(remote, repository, listing);
  if (!has_safetensors(listing)) {
    for (const char* file : kCheckpointFiles) repository.cache.record_absent(listing.commit, file);
  }
  repository.cache.record_commit(repository.options.revision, listing.commit);
}

fs::path fetch_gguf(Remote& remote, const Repository& repository, const Listing& listing,
                    std::string_view tag) {
  const std::string model = choose_gguf(repository, listing, tag);
  const std::vector<std::string> parts = wanted_parts(repository, model);
  const auto lacks = [&](const std::string& part) {
    return Error(ErrorCode::not_found, fmt::format("{} has no {}", repository.name, part));
  };
  // Before any gigabytes are spent on the other parts.
  for (const std::string& part : parts) {
    if (std::ranges::count(listing.files, part) == 0) throw lacks(part);
  }
  for (const std::string& part : parts) {
    if (!repository.fetch(remote, listing.commit, part)) throw lacks(part);
  }
  fs::path file = repository.folder(listing.commit) / model;
  if (repository.lacks_weights()) return file;
  return repository.update_or_keep(file, [&](Remote& impatient) {
    move_revision(impatient, repository, listing);
    return file;
  });
}

fs::path fetch_or_keep_gguf(const Repository& repository, const Listing& listing,
                            std::string_view tag) {
  const auto fetch = [&](Remote& remote) { return fetch_gguf(remote, repository, listing, tag); };
  if (const std::optional<fs::path> cached = find_cached_gguf(repository, tag)) {
    return repository.update_or_keep(*cached, fetch);
  }
  Remote remote = repository.connect();
  return fetch(remote);
}

}  // namespace

fs::path resolve_gguf(const Repository& repository, std::string_view tag) {
  if (const std::optional<fs::path> cached = find_cached_gguf(repository, tag)) {
    const bool is_fixed = repository.options.revision == repository.cached_commit;
    if (is_fixed || !repository.cache.is_writable()) return *cached;
    const std::optional<Listing> listing = try_listing(repository);
    const bool is_listed = listing && !find_tagged(gguf_models(listing->files), tag).empty();
    return is_listed ? fetch_or_keep_gguf(repository, *listing, tag) : *cached;
  }
  if (repository.settings.offline) {
    const std::vector<std::string> held = gguf_models(repository.cached_files());
    throw Error(ErrorCode::not_found,
                fmt::format("{}:{} is not complete in the cache at {}{}{}; unset HF_HUB_OFFLINE to "
                            "download it",
                            repository.name, tag.empty() ? "Q4_K_M" : tag,
                            repository.settings.cache_root.string(),
                            held.empty() ? "" : ", which has ", fmt::join(held, ", ")));
  }
  Remote remote = repository.connect();
  return fetch_gguf(remote, repository, remote.list(repository.options.revision), tag);
}

std::optional<fs::path> resolve_if_only_ggufs(const Repository& repository) {
  const bool is_known = known_to_have_only_ggufs(repository);
  if (repository.settings.offline && is_known) return resolve_gguf(repository, "");
  std::optional<fs::path> cached = is_known ? find_cached_gguf(repository, "") : std::nullopt;
  if (cached && !repository.cache.is_writable()) return cached;
  const bool has_fallback = cached || has_cached_checkpoint(repository);
  const std::optional<Listing> listing =
      has_fallback ? try_listing(repository) : listing_if_any(repository);
  if (!listing) return cached;
  if (gguf_models(listing->files).empty() || has_safetensors(*listing)) return std::nullopt;
  return fetch_or_keep_gguf(repository, *listing, "");
}

}  // namespace cria::hub
