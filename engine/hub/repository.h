#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "cria/hub.h"
#include "engine/hub/cache.h"
#include "engine/hub/remote.h"
#include "engine/hub/settings.h"
#include "engine/hub/stand_ins.h"

namespace cria::hub {

/// The error for a cache that cannot be read or written.
Error cache_error(const std::filesystem::filesystem_error& cause);

/// A repository as one call of `resolve` sees it.
struct Repository {
  Repository(std::string_view repository, const Options& wanted, StandIns* for_weights);

  std::string name;
  const Options& options;
  /// If it is set, weights that the cache lacks go here, and are not downloaded.
  StandIns* stand_ins;
  Settings settings;
  Cache cache;
  /// What the revision stood for when it was last downloaded.
  std::optional<std::string> cached_commit;

  /// For requests that the call cannot do without.
  [[nodiscard]] Remote connect() const { return {settings, name, {.retries = options.retries}}; }
  /// For a question that can go unanswered. It is asked once.
  [[nodiscard]] Remote connect_briefly() const { return {settings, name, {}}; }

  /// Returns what `update` does. If the Hub or the cache fails it, tells `Options::on_log` and
  /// returns `cached`, which can run.
  std::filesystem::path update_or_keep(
      const std::filesystem::path& cached,
      const std::function<std::filesystem::path(Remote&)>& update) const;

  /// What the cache holds of `cached_commit`.
  [[nodiscard]] std::vector<std::string> cached_files() const;
  /// Asks the Hub about a file, and remembers if it does not exist.
  std::optional<RemoteFile> find(Remote& remote, const std::string& commit,
                                 const std::string& file) const;
  /// Gets the file unless the cache has it. Returns whether it exists.
  bool fetch(Remote& remote, const std::string& commit, const std::string& file) const;
  /// Where the files that have been fetched are.
  [[nodiscard]] std::filesystem::path folder(const std::string& commit) const;
  /// Whether any weights were left out for stand-ins.
  [[nodiscard]] bool lacks_weights() const {
    return stand_ins != nullptr && stand_ins->bytes() > 0;
  }
};

}  // namespace cria::hub
