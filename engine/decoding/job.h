#pragma once

#include <vector>

#include "cria/request.h"
#include "cria/tokenizer.h"
#include "engine/checkpoint/generation_config.h"
#include "engine/decoding/stop_strings.h"
#include "kernels/sampling.h"
#include "tokenizer/tokenizer.h"

namespace cria {

/// A request that has been checked and tokenized, with every default filled in.
struct Job {
  std::vector<Token> prompt;
  int choices = 1;
  int max_tokens = 0;  ///< Already limited by the context.
  int min_tokens = 0;
  bool ignore_eos = false;
  bool echo = false;
  std::vector<StopString> stops;
  /// Stop strings that spell a special token, which has no text, and the end of a chat's turn.
  std::vector<Token> stop_tokens;

  SamplingOptions options;  ///< Every field is set; the biases have moved out.
  SampleRow row;            ///< What all of its sampled rows have in common.
  std::vector<TokenBias> biases;

  /// For `Engine::explain`: keep the logits from which the first token was chosen.
  bool inspect = false;
};

struct JobContext {
  const tokenizer::Tokenizer& tokenizer;
  const GenerationConfig& generation;
  int vocab_size = 0;
  int max_context = 0;
  const chat::ChatTemplate* chat_template = nullptr;
};

/// Throws `Error`, naming the option, if the request is out of range or does not fit the context.
Job make_job(const Request& request, const JobContext& context);

}  // namespace cria
