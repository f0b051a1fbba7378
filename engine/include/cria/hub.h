#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>
#include <string_view>

#include "cria/error.h"
#include "cria/export.h"

/// Hugging Face downloads. Link `cria::hub`; the core library does no networking.
namespace cria::hub {

/// The model that the commands use when none is named.
inline constexpr std::string_view kDefaultModel = "HuggingFaceTB/SmolLM2-135M-Instruct";

struct Progress {
  std::string_view file;
  std::uint64_t received_bytes = 0;
  std::uint64_t total_bytes = 0;  ///< 0 if the server does not say.
};

struct Options {
  /// A branch, tag or commit.
  std::string revision = "main";
  /// False fetches only the configuration and the tokenizer.
  bool weights = true;
  /// Further tries after a transient failure. A try that gains bytes starts the count anew.
  int retries = 4;
  /// Called on the calling thread while a file downloads, and once when it is complete: only then
  /// does `received_bytes` equal a nonzero `total_bytes`. Throw from it to cancel; the next call
  /// of `resolve` resumes.
  std::function<void(const Progress&)> on_progress;
};

/// Returns the checkpoint folder for `model`: itself if it is a folder, else the snapshot of the
/// Hub repository of that name in huggingface_hub's cache, downloading what is missing or new.
/// Threads and processes may ask for the same model at once. Throws `Error`.
CRIA_API std::filesystem::path resolve(std::string_view model, const Options& options = {});

}  // namespace cria::hub
