#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "cria/request.h"
#include "cria/result.h"
#include "cria/tokenizer.h"
#include "engine/backend/capacity.h"
#include "engine/cache/cache_salt.h"
#include "engine/checkpoint/generation_config.h"
#include "engine/grammar/store.h"
#include "engine/request/stop_strings.h"
#include "engine/request/token_rules.h"
#include "kernels/sampling.h"
#include "tokenizer/tokenizer.h"

namespace cria {

struct InfillMarkers;

struct BeamOptions {
  int width = 0;
  int candidates = 0;  ///< Taken in each step; enough that `width` remain after those that end.
  double length_penalty = 1;
  EarlyStopping early_stopping = EarlyStopping::when_behind;
};

/// How the tokens of an embedding request's texts become vectors.
struct PoolingOptions {
  std::optional<int> mean_from;  ///< The first position of a mean. Unset takes the last token.
  int dimensions = 0;
  bool normalize = false;
  std::vector<int> truncated;  ///< Only for the result.
};

/// A request that has been checked and tokenized, with every default filled in.
struct Job {
  std::vector<Token> prompt;
  /// If there are any, each choice scores one of them, and `max_tokens` is 0.
  std::vector<std::vector<Token>> continuations;
  int choices = 1;
  int max_tokens = 0;  ///< Already limited by the context.
  int min_tokens = 0;
  bool ignore_eos = false;
  bool echo = false;
  std::vector<StopString> stops;
  /// Those given as ids, and stop strings that spell a special token, which has no text.
  std::vector<Token> stop_tokens;
  bool keeps_stop = false;
  bool skips_special_tokens = true;
  std::optional<bool> drops_leading_space;  ///< Unset: only if the prompt has no text.

  SamplingOptions options;  ///< Every field is set, except that `logit_bias` is in `biases`.
  SampleRow row;            ///< What all of its sampled rows have in common.
  std::vector<TokenBias> biases;

  std::optional<BeamOptions> beams;
  /// If it is set, `prompt` is empty, and each choice embeds one of `continuations` as a whole
  /// text.
  std::optional<PoolingOptions> pooling;

  std::shared_ptr<const grammar::Frame> own_frame;  ///< Null stands for the default one.
  grammar::SourcePtr grammar;  ///< Null if the output is free and can call no tool.
  int max_reasoning_tokens = 0;
  std::vector<Token> reasoning_closer;  ///< Forced after that many. Empty if there is no limit.
  uint64_t call_id_seed = 0;

  /// The model's end-of-sequence tokens and `stop_tokens`.
  std::vector<Token> end_tokens;
  TokenRules token_rules;

  /// For `Engine::explain`: keep the logits from which the first token was chosen.
  bool inspect = false;

  CacheSalt cache_salt;
  bool reuses_prefix = true;
  bool warms = false;  ///< It only computes its prompt, for the prefix cache.

  int priority = 0;
  bool reports_progress = false;
  int dropped_messages = 0;  ///< Only for the result.

  [[nodiscard]] bool has_schema() const {
    return grammar && grammar->syntax == grammar::Syntax::json_schema;
  }
  [[nodiscard]] const grammar::Frame& frame() const;
  /// Whether a grammar binds all of its text, and so decides where it may end.
  [[nodiscard]] bool is_bound() const { return own_frame && own_frame->is_bound; }
  /// Whether each of its rows has a mask, which a `Constraint` writes.
  [[nodiscard]] bool is_masked() const {
    return grammar || !token_rules.empty() || !reasoning_closer.empty();
  }

  /// Whether there is nothing to do but score the prompt, if even that.
  [[nodiscard]] bool only_echoes() const {
    return max_tokens == 0 && continuations.empty() && !warms;
  }
  /// How many the scheduler runs for it: a search is one, whatever its choices.
  [[nodiscard]] int sequences() const { return beams || warms ? 1 : choices; }
  /// The slots that each of its sequences takes.
  [[nodiscard]] int width() const { return beams ? beams->width : 1; }

  /// About how much memory it holds while it waits, its empty result included.
  [[nodiscard]] size_t bytes() const;

  /// As many of a row's likeliest tokens as were asked for.
  [[nodiscard]] std::vector<TokenLogprob> likeliest(std::span<const Sampled> top) const;

  /// The row that chooses the token at `position`. The caller sets `slot`, `mask` and `first_bias`.
  [[nodiscard]] SampleRow row_at(int position, int choice, int first_page) const {
    SampleRow placed = row;
    placed.slot = kNone;
    placed.choice = choice;
    placed.first_page = first_page;
    placed.length = position;
    placed.ban_eos = !is_bound() && position - row.prompt_length < min_tokens;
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
  Capacity capacity{.sequences = 1};
  grammar::Store* grammars = nullptr;
  std::string_view overflow_advice;  ///< Ends the message about logits that are not numbers.
  bool has_prefix_cache = true;
  const InfillMarkers* infill = nullptr;
};

/// Throws `Error`, naming the option, if the request is out of range or does not fit the context.
Job make_job(const Request& request, const JobContext& context);

}  // namespace cria
