#include "tokenizer/readers/read_tokenizer.h"

#include <optional>
#include <utility>

#include "tokenizer/readers/files.h"
#include "tokenizer/readers/read_pipeline.h"
#include "tokenizer/readers/read_sentencepiece.h"
#include "tokenizer/readers/read_tekken.h"
#include "tokenizer/readers/read_vocab_and_merges.h"

namespace cria::tokenizer {

std::unique_ptr<Tokenizer> read_tokenizer(const std::filesystem::path& folder,
                                          const TokenizerConfig& config) {
  const std::filesystem::path json_path = folder / "tokenizer.json";
  const std::filesystem::path model_path = folder / "tokenizer.model";
  const bool has_json = is_present(json_path);
  const bool has_model = is_present(model_path);
  if (!has_json && !has_model) {
    if (is_present(folder / "vocab.json")) {
      return std::make_unique<PipelineTokenizer>(read_vocab_and_merges(folder, config));
    }
    if (is_present(folder / "tekken.json")) {
      return read_json_file(folder / "tekken.json", [&](const JsonDocument& file) {
        return std::make_unique<PipelineTokenizer>(read_tekken(file.root(), config));
      });
    }
    throw Error(
        ErrorCode::not_found,
        folder.string() +
            ": found neither tokenizer.json nor tokenizer.model, nor vocab.json or tekken.json");
  }

  std::optional<Pipeline> pipeline;
  if (has_json) {
    read_json_file(json_path, [&](const JsonDocument& file) {
      try {
        pipeline = read_pipeline(file.root(), config);
      } catch (const Error& error) {
        // If the file was converted from tokenizer.model, what cria lacks for it, such as Unigram,
        // may run from there.
        const bool lacking = error.code() == ErrorCode::unsupported;
        if (!lacking || !has_model || !is_converted_from_sentencepiece(file.root())) throw;
      }
    });
  }
  if (!pipeline) {
    pipeline = read_file(model_path, [&](const std::string& contents) {
      return read_sentencepiece(contents, config);
    });
  }
  return std::make_unique<PipelineTokenizer>(std::move(*pipeline));
}

}  // namespace cria::tokenizer
