#include "engine/hub/repository.h"

#include <fmt/format.h>

#include "engine/hub/download.h"
#include "engine/hub/file.h"
#include "engine/hub/gguf_names.h"

namespace cria::hub {

Error cache_error(const std::filesystem::filesystem_error& cause) {
  return {ErrorCode::download,
          fmt::format("cannot use the download cache at {:?} ({}); set HF_HOME to a folder that is "
                      "writable and has room",
                      cause.path1().string(), cause.code().message())};
}

Repository::Repository(std::string_view repository, const Options& wanted, StandIns* for_weights)
    : name(repository),
      options(wanted),
      stand_ins(for_weights),
      settings(Settings::from_environment()),
      cache(settings.cache_root, name),
      cached_commit(cache.commit_of(options.revision)) {}

std::filesystem::path Repository::update_or_keep(
    const std::filesystem::path& cached,
    const std::function<std::filesystem::path(Remote&)>& update) const {
  std::string cause;
  try {
    Remote remote(settings, name, {.retries = options.retries, .waits_out_limits = false});
    return update(remote);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::download && error.code() != ErrorCode::not_found) throw;
    cause = error.what();
  } catch (const std::filesystem::filesystem_error& error) {
    cause = cache_error(error).what();
  }
  if (stand_ins != nullptr) stand_ins->clear();
  if (options.on_log) {
    options.on_log(
        fmt::format("using {} as it is cached, since its update failed: {}", name, cause));
  }
  return cached;
}

std::vector<std::string> Repository::cached_files() const {
  return cached_commit ? files_under(cache.snapshot(*cached_commit)) : std::vector<std::string>();
}

std::optional<RemoteFile> Repository::find(Remote& remote, const std::string& commit,
                                           const std::string& file) const {
  const std::variant<RemoteFile, Absent> found = remote.find(commit, file);
  if (const auto* described = std::get_if<RemoteFile>(&found)) return *described;
  if (std::get<Absent>(found).is_permanent) cache.record_absent(commit, file);
  return std::nullopt;
}

bool Repository::fetch(Remote& remote, const std::string& commit, const std::string& file) const {
  if (cache.holds(commit, file)) return true;
  if (cache.known_absent(commit, file)) return false;
  const std::optional<RemoteFile> found = find(remote, commit, file);
  if (!found) return false;
  const bool is_weights = file.ends_with(".safetensors") || has_gguf_extension(file);
  if (stand_ins != nullptr && is_weights && !std::filesystem::exists(cache.blob(found->etag))) {
    stand_ins->add(remote, *found);
    return true;
  }
  download(remote, cache, *found, options.on_progress);
  cache.forget_absent(commit, file);
  return cache.holds(commit, file);
}

std::filesystem::path Repository::folder(const std::string& commit) const {
  return stand_ins != nullptr ? stand_ins->over(cache.snapshot(commit)) : cache.snapshot(commit);
}

}  // namespace cria::hub
