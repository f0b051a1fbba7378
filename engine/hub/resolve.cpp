#include <fmt/format.h>

#include <fstream>

#include "cria/hub.h"
#include "engine/base/floating_point.h"
#include "engine/base/guest.h"
#include "engine/hub/checkpoint_files.h"
#include "engine/hub/gguf_names.h"
#include "engine/hub/model_name.h"
#include "engine/hub/names.h"
#include "engine/hub/resolve_checkpoint.h"
#include "engine/hub/resolve_gguf.h"

namespace cria::hub {
namespace {

namespace fs = std::filesystem;

/// Ollama names its GGUF files by their hash.
bool is_gguf_file(const fs::path& path) {
  std::string start(4, '\0');
  std::ifstream(path, std::ios::binary).read(start.data(), std::ssize(start));
  return start == "GGUF" || has_gguf_extension(path.native());
}

/// Telling a repository of GGUFs takes a list of its files, so that is asked for only once there is
/// cause to. Many such repositories have a config.json too.
fs::path resolve_untagged(const Repository& repository) {
  const bool has_ggufs = !gguf_models(repository.cached_files()).empty();
  if (has_ggufs && !has_cached_checkpoint(repository)) {
    if (std::optional<fs::path> file = resolve_if_only_ggufs(repository)) return *file;
  }
  fs::path folder;
  try {
    folder = resolve_checkpoint(repository);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::not_found) throw;
    if (std::optional<fs::path> file = resolve_if_only_ggufs(repository)) return *file;
    throw;
  }
  if (repository.options.weights || holds_tokenizer(folder)) return folder;
  return resolve_if_only_ggufs(repository).value_or(folder);
}

std::string revision_of(const ModelName& name, const Options& options) {
  const std::string& revision = name.revision.empty() ? options.revision : name.revision;
  if (revision != options.revision && options.revision != Options().revision) {
    throw Error(
        ErrorCode::invalid_option,
        fmt::format("revision is {:?}, but the model's URL has {:?}", options.revision, revision),
        "revision");
  }
  if (!is_safe_path(revision)) {
    throw Error(ErrorCode::invalid_option,
                fmt::format("revision must be a branch, tag or commit, got {:?}", revision),
                "revision");
  }
  return revision;
}

fs::path locate(std::string_view model, Options options, StandIns* stand_ins) {
  const DefaultFloatingPoint floating_point;
  std::error_code failure;
  const fs::file_status status = fs::status(model, failure);
  if (fs::exists(status) && options.revision != Options().revision) {
    throw Error(
        ErrorCode::invalid_option,
        fmt::format("revision is for a Hub model, and {:?} is a path on this machine", model),
        "revision");
  }
  if (fs::is_directory(status) || (fs::is_regular_file(status) && is_gguf_file(model)))
    return model;
  if (fs::exists(status)) {
    throw Error(
        ErrorCode::not_found,
        fmt::format("{:?} is a file, but no GGUF; name the folder that holds config.json", model));
  }
  const std::optional<ModelName> name = parse_model_name(model);
  if (!name) {
    throw Error(
        ErrorCode::not_found,
        fmt::format("cannot open the {} {:?} ({}); name a checkpoint folder, a GGUF file, or "
                    "a Hub model as owner/name or owner/name:Q4_K_M",
                    has_gguf_extension(model) ? "file" : "folder", model, failure.message()));
  }
  options.revision = revision_of(*name, options);
  try {
    const Repository repository(name->repository, options, stand_ins);
    return name->tag.empty() ? resolve_untagged(repository) : resolve_gguf(repository, name->tag);
  } catch (const fs::filesystem_error& error) {
    throw cache_error(error);
  }
}

}  // namespace

fs::path resolve(std::string_view model, const Options& options) {
  const Uncancellable uncancellable;
  return locate(model, options, nullptr);
}

Preview preview(std::string_view model, const Options& options) {
  const Uncancellable uncancellable;
  const auto stand_ins = std::make_shared<StandIns>();
  fs::path path = locate(model, options, stand_ins.get());
  return {std::move(path), stand_ins->bytes(), stand_ins};
}

}  // namespace cria::hub
