#include "engine/checkpoint/generation_config.h"

#include <fmt/format.h>

#include <algorithm>

#include "engine/json_object.h"

namespace cria {

GenerationConfig read_generation_config(const std::filesystem::path& folder, int vocab_size) {
  const JsonObject model = JsonObject::read(folder / "config.json");
  const std::filesystem::path path = folder / "generation_config.json";
  std::error_code ignored;
  const JsonObject json = std::filesystem::exists(path, ignored) ? JsonObject::read(path) : model;

  GenerationConfig config;
  const JsonObject& eos_source = json.find_raw("eos_token_id") != nullptr ? json : model;
  config.eos_tokens =
      eos_source.find<std::vector<int>>("eos_token_id").value_or(std::vector<int>());
  // Some checkpoints write -1 for "none".
  std::erase_if(config.eos_tokens, [&](Token token) { return token < 0; });
  for (const Token token : config.eos_tokens) {
    if (token < vocab_size) continue;
    eos_source.fail(
        fmt::format("eos_token_id {} is outside the vocabulary of {}", token, vocab_size));
  }
  std::ranges::sort(config.eos_tokens);
  const auto repeats = std::ranges::unique(config.eos_tokens);
  config.eos_tokens.erase(repeats.begin(), repeats.end());

  SamplingOptions& sampling = config.sampling;
  sampling.temperature = json.find<double>("temperature");
  if (!json.find<bool>("do_sample").value_or(true)) sampling.temperature = 0;
  sampling.top_k = json.find<int>("top_k");
  sampling.top_p = json.find<double>("top_p");
  sampling.min_p = json.find<double>("min_p");
  sampling.repetition_penalty = json.find<double>("repetition_penalty");
  return config;
}

}  // namespace cria
