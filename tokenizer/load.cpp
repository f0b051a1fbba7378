#include <system_error>

#include "tokenizer/json_file.h"
#include "tokenizer/json_tokenizer.h"
#include "tokenizer/loading.h"
#include "tokenizer/read_pipeline.h"
#include "tokenizer/sentencepiece_tokenizer.h"
#include "tokenizer/tokenizer.h"

namespace cria::tokenizer {
namespace {

namespace fs = std::filesystem;

// A dangling link counts, so that it is reported rather than passed over.
bool is_present(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

template <typename Read>
auto naming_file(const fs::path& path, const Read& read) {
  try {
    return read();
  } catch (const LoadError& error) {
    throw LoadError(error.kind(), path.string() + ": " + error.what());
  }
}

PromptMarkers read_prompt_markers(const fs::path& path) {
  constexpr PromptMarkers kDefaults;
  if (!is_present(path)) return kDefaults;
  return naming_file(path, [&] {
    const JsonFile config(path);
    return PromptMarkers{.bos = config.root().flag("add_bos_token", kDefaults.bos),
                         .eos = config.root().flag("add_eos_token", kDefaults.eos)};
  });
}

}  // namespace

std::unique_ptr<Tokenizer> load(const fs::path& folder) {
  const fs::path json_path = folder / "tokenizer.json";
  const fs::path model_path = folder / "tokenizer.model";
  const bool has_model = is_present(model_path);

  if (is_present(json_path)) {
    auto tokenizer = naming_file(json_path, [&]() -> std::unique_ptr<Tokenizer> {
      const JsonFile file(json_path);
      const auto component = find_sentencepiece_component(file.root());
      if (!component) return std::make_unique<JsonTokenizer>(read_pipeline(file.root()));
      if (!has_model) throw_unsupported(*component + " without a tokenizer.model in the folder");
      return nullptr;
    });
    if (tokenizer) return tokenizer;
  } else if (!has_model) {
    throw LoadError(LoadError::Kind::missing,
                    folder.string() + ": found neither tokenizer.json nor tokenizer.model");
  }

  const PromptMarkers markers = read_prompt_markers(folder / "tokenizer_config.json");
  return naming_file(model_path,
                     [&] { return load_sentencepiece(read_contents(model_path), markers); });
}

}  // namespace cria::tokenizer
