#include "tokenizer/algorithms/pipeline.h"
#include "tokenizer/readers/json_file.h"
#include "tokenizer/readers/loading.h"
#include "tokenizer/readers/read_pipeline.h"
#include "tokenizer/readers/read_sentencepiece.h"
#include "tokenizer/tokenizer.h"

namespace cria::tokenizer {

std::unique_ptr<Tokenizer> load(const std::filesystem::path& folder) {
  return load(folder, read_tokenizer_config(folder));
}

std::unique_ptr<Tokenizer> load(const std::filesystem::path& folder,
                                const TokenizerConfig& config) {
  const std::filesystem::path json_path = folder / "tokenizer.json";
  const std::filesystem::path model_path = folder / "tokenizer.model";
  const bool has_json = is_present(json_path);
  const bool has_model = is_present(model_path);
  if (!has_json && !has_model) {
    throw LoadError(LoadError::Kind::missing,
                    folder.string() + ": found neither tokenizer.json nor tokenizer.model");
  }

  std::optional<Pipeline> pipeline;
  if (has_json) {
    naming_file(json_path, [&] {
      const JsonFile file(json_path);
      try {
        pipeline = read_pipeline(file.root(), config);
      } catch (const LoadError& error) {
        // The original may do what we lack for its conversion, such as Unigram.
        const bool lacking = error.kind() == LoadError::Kind::unsupported;
        if (!lacking || !has_model || !is_converted_from_sentencepiece(file.root())) throw;
      }
    });
  }
  if (!pipeline) {
    naming_file(model_path,
                [&] { pipeline = read_sentencepiece(read_contents(model_path), config); });
  }
  return std::make_unique<PipelineTokenizer>(std::move(*pipeline));
}

}  // namespace cria::tokenizer
