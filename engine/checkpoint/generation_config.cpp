#include "engine/checkpoint/generation_config.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "engine/base/json.h"

namespace cria {
namespace {

// What transformers does and cria does not, each with the number that turns it off.
constexpr std::pair<const char*, double> kUnbuiltNumbers[] = {{"encoder_no_repeat_ngram_size", 0},
                                                              {"encoder_repetition_penalty", 1},
                                                              {"guidance_scale", 1},
                                                              {"num_beam_groups", 1},
                                                              {"num_beams", 1},
                                                              {"num_return_sequences", 1}};
// These filter only when sampling, and only between 0 and 1.
constexpr const char* kUnbuiltFilters[] = {"epsilon_cutoff", "eta_cutoff", "top_h", "typical_p"};
// These are off when they are null, false or an empty list.
constexpr const char* kUnbuiltOthers[] = {"begin_suppress_tokens",
                                          "constraints",
                                          "dola_layers",
                                          "exponential_decay_length_penalty",
                                          "force_words_ids",
                                          "forced_bos_token_id",
                                          "forced_decoder_ids",
                                          "forced_eos_token_id",
                                          "max_time",
                                          "token_healing",
                                          "watermarking_config"};

void refuse_unbuilt(const JsonView& json) {
  const auto refuse = [&](const char* key) {
    json.fail_unsupported(fmt::format("{} is not supported; remove it to run without it", key));
  };
  for (const auto& [key, off] : kUnbuiltNumbers) {
    if (json.find<double>(key).value_or(off) != off) refuse(key);
  }
  const std::optional<bool> samples = json.find<bool>("do_sample");
  for (const char* key : kUnbuiltFilters) {
    const double share = json.find<double>(key).value_or(0);
    if (samples != false && share > 0 && share < 1) refuse(key);
  }
  // Contrastive search, which takes the place of greedy decoding.
  if (samples != true && json.find<double>("penalty_alpha").value_or(0) > 0) {
    refuse("penalty_alpha");
  }
  for (const char* key : kUnbuiltOthers) {
    const std::optional<JsonView> value = json.find(key);
    if (value && value->text() != "false" && value->text() != "[]") refuse(key);
  }
}

void read_eos(const JsonView& json, int vocab_size, GenerationConfig& config) {
  for (const Token token :
       json.find<std::vector<int>>("eos_token_id").value_or(std::vector<int>())) {
    // Some write -1 for "none", and a GPT-2 with a smaller vocabulary often keeps the default id.
    if (token >= 0 && token < vocab_size) config.eos_tokens.push_back(token);
  }
  std::ranges::sort(config.eos_tokens);
  const auto repeats = std::ranges::unique(config.eos_tokens);
  config.eos_tokens.erase(repeats.begin(), repeats.end());
}

std::vector<JsonView> list_at(const JsonView& json, const char* key) {
  const std::optional<JsonView> list = json.find(key);
  return list ? list->items() : std::vector<JsonView>();
}

Token only_token(const JsonView& sequence, int vocab_size) {
  const std::vector<JsonView> ids = sequence.items();
  const Token token = ids.empty() ? -1 : ids.front().as<int>();
  if (token < 0 || token >= vocab_size) sequence.reject("must be a list of token ids");
  if (ids.size() > 1) sequence.fail_unsupported("a sequence of several tokens is not supported");
  return token;
}

void read_biases(const JsonView& json, int vocab_size, GenerationConfig& config) {
  std::map<Token, double>& biases = config.sampling.logit_bias;
  for (const JsonView& entry : list_at(json, "sequence_bias")) {
    const std::vector<JsonView> pair = entry.items();
    if (pair.size() != 2) entry.reject("must be like [[42], -5.0]");
    // Checkpoints ban a token with -Infinity or -1e9.
    constexpr double kBan = -1e6;
    const auto bias = pair[1].as<double>();
    biases[only_token(pair[0], vocab_size)] = bias <= kBan ? -HUGE_VAL : bias;
  }
  // As in transformers, EOS is never a bad word.
  for (const JsonView& word : list_at(json, "bad_words_ids")) {
    const Token token = only_token(word, vocab_size);
    if (!std::ranges::binary_search(config.eos_tokens, token)) biases[token] = -HUGE_VAL;
  }
  // Here, an id that the model lacks needs no ban.
  for (const Token token :
       json.find<std::vector<int>>("suppress_tokens").value_or(std::vector<int>())) {
    if (token >= 0 && token < vocab_size) biases[token] = -HUGE_VAL;
  }
  if (std::ssize(biases) > kMaxBiases) {
    json.fail_unsupported(fmt::format(
        "suppress_tokens, bad_words_ids and sequence_bias name over {} tokens", kMaxBiases));
  }
}

/// Checkpoints write -1 for "off", and Infinity or 10^30 for "no limit".
std::optional<int> read_count(const JsonView& json, const char* key) {
  constexpr int kMost = std::numeric_limits<int>::max();
  const std::optional<JsonView> count = json.find(key);
  if (!count) return std::nullopt;
  if (count->as<double>() < 0) return 0;
  return count->as<double>() > kMost ? kMost : count->as<int>();
}

void read_sampling(const JsonView& json, SamplingOptions& sampling) {
  sampling.temperature = json.find<double>("temperature");
  if (!json.find<bool>("do_sample").value_or(true)) sampling.temperature = 0;
  sampling.top_k = read_count(json, "top_k");
  sampling.top_p = json.find<double>("top_p");
  // In transformers, 0 keeps the likeliest token alone, and anything from 1 up keeps all.
  if (sampling.top_p == 0) sampling.top_p = std::numeric_limits<float>::min();
  if (sampling.top_p > 1) sampling.top_p = 1;
  sampling.min_p = json.find<double>("min_p");
  sampling.repetition_penalty = json.find<double>("repetition_penalty");
  sampling.frequency_penalty = json.find<double>("frequency_penalty");
  sampling.presence_penalty = json.find<double>("presence_penalty");
  sampling.no_repeat_ngram_size = read_count(json, "no_repeat_ngram_size");
  sampling.penalty_window = json.find<int>("penalty_window");  // from a GGUF file
}

void read_ending(const JsonView& json, GenerationConfig& config) {
  config.min_new_tokens = read_count(json, "min_new_tokens");
  config.max_new_tokens = read_count(json, "max_new_tokens");
  config.min_length = read_count(json, "min_length");
  config.max_length = read_count(json, "max_length");
  if (const double most = json.find<double>("max_new_tokens").value_or(0); most < 0) {
    json.fail(fmt::format("max_new_tokens must be 0 or more, got {}", most));
  }
  // Older versions of transformers save their own default, whatever the model.
  constexpr int kUnsetLength = 20;
  if (config.max_length == kUnsetLength) config.max_length.reset();

  config.stop_strings =
      json.find<std::vector<std::string>>("stop_strings").value_or(std::vector<std::string>());
  if (std::ranges::count(config.stop_strings, "") > 0) json.fail("stop_strings has an empty one");
}

}  // namespace

void GenerationConfig::add_eos(Token token) {
  const auto place = std::ranges::lower_bound(eos_tokens, token);
  if (place == eos_tokens.end() || *place != token) eos_tokens.insert(place, token);
}

int GenerationConfig::min_tokens_after(int prompt_tokens) const {
  return min_new_tokens.value_or(std::max(min_length.value_or(0) - prompt_tokens, 0));
}

std::optional<int> GenerationConfig::max_tokens_after(int prompt_tokens) const {
  if (max_new_tokens || !max_length || *max_length <= prompt_tokens) return max_new_tokens;
  return *max_length - prompt_tokens;
}

GenerationConfig read_generation_config(const JsonView& json, const JsonView& model,
                                        int vocab_size) {
  refuse_unbuilt(json);

  GenerationConfig config;
  read_eos(json.find("eos_token_id") ? json : model, vocab_size, config);
  read_sampling(json, config.sampling);
  read_biases(json, vocab_size, config);
  read_ending(json, config);
  config.renormalizes = json.find<bool>("renormalize_logits").value_or(false);
  return config;
}

}  // namespace cria
