#pragma once

#include <future>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "cria/request.h"
#include "cria/result.h"
#include "cria/tokenizer.h"
#include "engine/cache/cache_salt.h"
#include "engine/checkpoint/generation_config.h"
#include "engine/grammar/grammar.h"
#include "engine/request/stop_strings.h"
#include "kernels/sampling.h"
#include "tokenizer/tokenizer.h"

namespace cria {

struct BeamOptions {
  int width = 0;
  int candidates = 0;  ///< Taken in each step; enough that `width` remain after those that end.
  double length_penalty = 1;
  EarlyStopping early_stopping = EarlyStopping::when_behind;
};

/// A request that has been checked and tokenized, with every default filled in.
struct Job {
  std::vector<Token> prompt;
  int choices = 1;
  int max_tokens = 0;  ///< Already limited by the context.
  int min_tokens = 0;
  bool ignore_eos = false;
  bool echo = false;
  std::vector<StopString> stops;
  /// Stop strings that spell a special token, which has no text.
  std::vector<Token> stop_tokens;

  SamplingOptions options;  ///< Every field is set, except that `logit_bias` is in `biases`.
  SampleRow row;            ///< What all of its sampled rows have in common.
  std::vector<TokenBias> biases;

  std::optional<BeamOptions> beams;

  std::shared_ptr<const grammar::Grammar> grammar;  ///< Null if the output is free.
  /// Set when the job is submitted. Once the grammar has compiled, it holds a matcher at the start.
  std::shared_future<grammar::Matcher> matcher;
  /// The model's end-of-sequence tokens and `stop_tokens`.
  std::vector<Token> end_tokens;

  /// For `Engine::explain`: keep the logits from which the first token was chosen.
  bool inspect = false;

  CacheSalt cache_salt;

  /// The slots that each of its sequences takes.
  [[nodiscard]] int width() const { return beams ? beams->width : 1; }

  /// As many of a row's likeliest tokens as were asked for.
  [[nodiscard]] std::vector<TokenLogprob> likeliest(std::span<const Sampled> top) const;

  /// The row that chooses the token at `position`. The caller sets `slot`, `mask` and `first_bias`.
  [[nodiscard]] SampleRow row_at(int position, int choice, int first_page) const {
    SampleRow placed = row;
    placed.slot = kNone;
    placed.choice = choice;
    placed.first_page = first_page;
    placed.length = position;
    placed.ban_eos = !grammar && position - row.prompt_length < min_tokens;
    return placed;
  }
};

/// What the engine contributes to a job: its model's text and defaults, and its limits.
struct JobContext {
  const tokenizer::Tokenizer& tokenizer;
  const GenerationConfig& generation;
  int vocab_size = 0;
  int max_context = 0;
  const chat::ChatTemplate* chat_template = nullptr;
  // What a beam search has to fit in.
  int max_batch = 1;
  int pages = 0;
};

/// Throws `Error`, naming the option, if the request is out of range or does not fit the context.
Job make_job(const Request& request, const JobContext& context);

}  // namespace cria
