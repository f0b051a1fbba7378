#pragma once

#include <gmock/gmock.h>

#include "cria/engine.h"
#include "tests/support/devices.h"
#include "tests/support/errors.h"
#include "tests/support/tiny_model.h"

namespace cria::testing {

inline Request greedy(const std::string& prompt, int max_tokens) {
  return {.prompt = prompt,
          .max_tokens = max_tokens,
          .ignore_eos = true,
          .sampling = {.temperature = 0}};
}

inline Request nucleus(const std::string& prompt, int max_tokens, uint64_t seed) {
  Request request = greedy(prompt, max_tokens);
  request.sampling = {.temperature = 1, .top_p = 0.9, .seed = seed};
  return request;
}

inline void expect_same_bits(const Result& a, const Result& b) {
  EXPECT_EQ(a.choices[0].tokens, b.choices[0].tokens);
  EXPECT_EQ(a.choices[0].logprobs, b.choices[0].logprobs);
  EXPECT_EQ(a.prompt_logprobs, b.prompt_logprobs);
}

class EngineTest : public DeviceTest {
 protected:
  Engine open(EngineOptions options = {}) {
    options.device = GetParam();
    if (options.kv_tokens == 0) options.kv_tokens = 2048;
    if (!std::filesystem::exists(model.folder.path() / "config.json")) model.save();
    return Engine(model.folder.path(), options);
  }

  TinyModel model;
};

}  // namespace cria::testing
