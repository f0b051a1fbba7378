#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "engine/hub/http.h"
#include "engine/hub/settings.h"

namespace cria::hub {

/// What the Hub says of a file. `commit` and `etag` are safe to use as file names.
struct RemoteFile {
  std::string name;
  std::string commit;
  std::string etag;
  std::optional<std::uint64_t> size;
};

/// A 404 for a file.
struct Absent {
  /// Whether the Hub itself said so of this commit. A proxy's or a mirror's bare 404 may not last.
  bool is_permanent = false;
};

/// The files of a commit. All are safe to use as paths.
struct Listing {
  std::string commit;
  std::vector<std::string> files;
};

/// How hard to try after a transient failure.
struct Patience {
  int retries = 0;
  /// Whether to try again when the Hub answers 429, or asks for a wait.
  bool waits_out_limits = true;
};

/// One repository on the Hub. It retries transient failures, and throws `Error` for the others.
class Remote {
 public:
  Remote(const Settings& settings, std::string repository, Patience patience);

  /// The commit that `revision` stands for now.
  std::string commit_of(const std::string& revision);

  /// The same, with its files.
  Listing list(const std::string& revision);

  /// `commit` is one that `commit_of` or `list` returned.
  std::variant<RemoteFile, Absent> find(const std::string& commit, const std::string& name);

  /// Streams the file from `offset` to `end`, or to its own end, resuming after breaks. A server
  /// that ignores ranges sends all of it.
  void read(const RemoteFile& file, std::uint64_t offset, const HttpClient::BodySink& sink,
            std::optional<std::uint64_t> end = {});

  /// Fills `out` with the bytes from `offset` on, and takes no more than that from any server.
  void read_range(const RemoteFile& file, std::uint64_t offset, std::span<std::byte> out);

 private:
  [[nodiscard]] std::string url(const std::string& revision, const std::string& name) const;
  [[nodiscard]] const std::string& endpoint() const { return http_.settings().endpoint; }
  Reply head(std::string url);
  [[nodiscard]] RemoteFile describe(const Reply& reply, const std::string& name) const;
  [[noreturn]] void fail(const Reply& reply, const std::string& revision,
                         const std::string& name) const;

  HttpClient http_;
  std::string repository_;
  Patience patience_;
};

}  // namespace cria::hub
