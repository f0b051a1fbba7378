#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "engine/request/sampling_options.h"
#include "tests/support/devices.h"
#include "tests/support/reference_sampler.h"
#include "tools/bench/sampler_rig.h"

namespace cria::testing {

/// Builds a batch for the sampler, a row at a time. Unset options are off, and the seed is 0.
class Rows {
 public:
  explicit Rows(int vocab_size) : input{.vocab_size = vocab_size, .token_limit = vocab_size} {}

  SampleRow& add(const std::vector<float>& logits, const SamplingOptions& options,
                 const std::vector<Token>& prompt = {}, const std::vector<Token>& output = {}) {
    const SamplingOptions off{.temperature = 1, .top_p = 1};
    SamplingOptions filled = with_defaults(options, off);
    filled.seed = options.seed.value_or(0);
    SampleRow row = make_row(filled, input.vocab_size);
    row.slot = static_cast<int>(input.rows.size());
    row.first_bias = static_cast<int>(input.biases.size());
    row.bias_count = static_cast<int>(options.logit_bias.size());
    for (const auto& [token, bias] : options.logit_bias) {
      input.biases.push_back({token, static_cast<float>(bias)});
    }
    add_history(row, prompt, output);
    input.logits.insert(input.logits.end(), logits.begin(), logits.end());
    return input.rows.emplace_back(row);
  }

  bench::SamplerInput input;

 private:
  /// In pages that run backwards through the cache.
  void add_history(SampleRow& row, std::vector<Token> tokens, const std::vector<Token>& output) {
    row.prompt_length = static_cast<int>(tokens.size());
    tokens.insert(tokens.end(), output.begin(), output.end());
    row.length = static_cast<int>(tokens.size());
    row.first_page = static_cast<int>(input.pages.size());
    const int count = ceil_div(row.length, kPageTokens);
    input.pages.resize(row.first_page + count);
    std::iota(input.pages.rbegin(), input.pages.rbegin() + count, row.first_page);
    input.history.resize(input.pages.size() * kPageTokens);
    for (int position = 0; position < row.length; ++position) {
      input.history[cache_index(&input.pages[row.first_page], position)] = tokens[position];
    }
  }
};

inline Doubles widened(const std::vector<float>& logits) { return {logits.begin(), logits.end()}; }

inline std::vector<float> logs_of(std::vector<float> probabilities) {
  for (float& value : probabilities) value = std::log(value);
  return probabilities;
}

class SamplerTest : public DeviceTest {
 protected:
  static std::unique_ptr<bench::SamplerRig> rig_for(const Rows& rows) {
    return on_cuda() ? bench::make_cuda_sampler_rig(rows.input)
                     : bench::make_cpu_sampler_rig(rows.input);
  }

  static bench::SamplerOutput run(const Rows& rows) {
    return rig_for(rows)->run(bench::SamplerMethod::select);
  }

  /// How often each token is drawn, over at least `draws` positions and choices.
  static std::vector<int> count_draws(const std::vector<float>& logits,
                                      const SamplingOptions& options, int draws) {
    const int batch = std::min(draws, 50);
    Rows rows(static_cast<int>(logits.size()));
    for (int choice = 0; choice < batch; ++choice) rows.add(logits, options).choice = choice;
    const std::unique_ptr<bench::SamplerRig> rig = rig_for(rows);
    std::vector<int> counts(logits.size());
    for (int position = 0; position < ceil_div(draws, batch); ++position) {
      for (SampleRow& row : rows.input.rows) row.length = position;
      rig->set_rows(rows.input.rows);
      for (const Sampled& sampled : rig->run(bench::SamplerMethod::select).sampled) {
        ++counts.at(sampled.token);
      }
    }
    return counts;
  }
};

}  // namespace cria::testing
