#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "cria/error.h"
#include "cria/export.h"

/// Hugging Face downloads. Link `cria::hub`; the core library does no networking.
namespace cria::hub {

/// The model that the commands use when none is named.
inline constexpr std::string_view kDefaultModel = "HuggingFaceTB/SmolLM2-135M-Instruct";

struct Progress {
  std::string_view file{};
  std::uint64_t received_bytes = 0;
  std::uint64_t total_bytes = 0;  ///< 0 if the server does not say.
};

struct Options {
  /// A branch, tag or commit. A model that is a local path takes only the default.
  std::string revision = "main";
  /// False fetches only the configuration and the tokenizer. A GGUF file holds those, so it is
  /// fetched all the same; see `preview`.
  bool weights = true;
  /// Further tries after a transient failure. A try that gains bytes starts the count anew.
  int retries = 4;
  /// Called on the calling thread while a file downloads, and once when it is complete: only then
  /// does `received_bytes` equal a nonzero `total_bytes`. Throw from it to cancel; the next call
  /// of `resolve` resumes.
  std::function<void(const Progress&)> on_progress{};
  /// Receives a one-line notice if an update fails, and the cached model is used instead.
  std::function<void(std::string_view)> on_log{};
};

/// Returns the checkpoint folder or the GGUF file for `model`: itself if it is one, else its place
/// in huggingface_hub's cache, downloading what is missing or new. `model` may be a repository, as
/// "owner/name", or one of its GGUF files, as "owner/name:Q4_K_M", or the URL of either.
/// Threads and processes may ask for the same model at once. Throws `Error`.
CRIA_API std::filesystem::path resolve(std::string_view model, const Options& options = {});

/// A model without its weights.
struct Preview {
  /// For `Tokenizer` and `estimate`. `Engine` refuses it if any weights are missing.
  std::filesystem::path path{};
  std::uint64_t download_bytes = 0;     ///< What `resolve` would still download.
  std::shared_ptr<const void> owner{};  ///< `path` lasts as long as any copy of this.
};

/// As `resolve`, except that of weights which the cache lacks, it fetches only the headers, into
/// a temporary folder.
CRIA_API Preview preview(std::string_view model, const Options& options = {});

/// A checkpoint or a GGUF file of which the cache has every part.
struct CachedModel {
  std::string name{};            ///< As `resolve` takes it: "owner/name", or "owner/name:Q4_K_M".
  std::string revision{};        ///< A branch or tag that is at this snapshot, or else its commit.
  std::filesystem::path path{};  ///< What `resolve` gives for those two, offline.
  std::uint64_t bytes = 0;       ///< Of its files.
};

/// The models in the cache, by name, whichever client fetched them. It makes no request and judges
/// no model: `estimate` throws for one that cria cannot run. Throws `Error`.
CRIA_API std::vector<CachedModel> cached_models();

}  // namespace cria::hub
