#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cria::hub {

/// The names of the repositories that have a folder in the cache.
std::vector<std::string> cached_repositories(const std::filesystem::path& root);

/// One repository's part of huggingface_hub's cache. A blob is a file's contents, named by its
/// etag, and a snapshot is a folder of links to the blobs of one commit. Arguments become paths, so
/// they must have passed the checks of names.h. Each change is one rename, so none needs a lock.
class Cache {
 public:
  Cache(const std::filesystem::path& root, std::string_view repository);

  [[nodiscard]] std::filesystem::path snapshot(const std::string& commit) const;
  [[nodiscard]] std::filesystem::path blob(const std::string& etag) const;
  [[nodiscard]] std::filesystem::path lock_file(const std::string& etag) const;

  [[nodiscard]] bool is_writable() const;

  /// The commit that `revision` stood for when it was last downloaded.
  [[nodiscard]] std::optional<std::string> commit_of(const std::string& revision) const;
  /// For each commit that has a snapshot: "main" or another revision that stands for it, or itself.
  [[nodiscard]] std::map<std::string, std::string> revisions() const;
  /// Does nothing if the cache cannot be written to, since the snapshot runs all the same.
  void record_commit(const std::string& revision, const std::string& commit) const;

  [[nodiscard]] bool holds(const std::string& commit, const std::string& file) const;
  /// Links a blob into a snapshot.
  void link(const std::string& commit, const std::string& file, const std::string& etag) const;

  /// Whether the Hub has said that `commit` has no such file.
  [[nodiscard]] bool known_absent(const std::string& commit, const std::string& file) const;
  /// As `known_absent`, but an empty marker counts too. Python leaves those, and so did cria 0.1,
  /// even after a proxy's bare 404, so they are trusted only where the Hub cannot be asked.
  [[nodiscard]] bool marked_absent(const std::string& commit, const std::string& file) const;
  void record_absent(const std::string& commit, const std::string& file) const;
  /// Removes a marker that proved wrong, which would still hide the file from huggingface_hub.
  void forget_absent(const std::string& commit, const std::string& file) const;

 private:
  [[nodiscard]] std::filesystem::path temporary() const;
  [[nodiscard]] std::filesystem::path marker(const std::string& commit,
                                             const std::string& file) const;

  std::filesystem::path folder_;
  std::filesystem::path locks_;
};

}  // namespace cria::hub
