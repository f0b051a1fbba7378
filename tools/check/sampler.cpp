// Every stage of the sampler, beside the reference's on the device's own logits, so that the
// forward pass's rounding plays no part. To bring a stage into it, add to `sampler_cases`.

#include <algorithm>
#include <cmath>
#include <numeric>

#include "tools/bench/cpu_sampler_rig.h"
#include "tools/bench/random_model.h"
#include "tools/check/nucleus.h"
#include "tools/check/reference.h"

namespace cria::check {
namespace {

// A GPU takes a row in slices of 4,096, and the last here is short.
constexpr int kSamplerVocabulary = 9003;
constexpr int kTokenLimit = 8990;
constexpr int kHistoryTokens = 40;
constexpr int kSamplerRows = 8;
/// For logits and logprobs of about 10, which are floats 1e-6 apart.
constexpr double kLogprobLimit = 2e-5;

/// One step. A GPU launches only the stages that its rows need.
struct SamplerCase {
  const char* name;
  std::vector<SampleRow> rows;
};

std::vector<SamplerCase> sampler_cases() {
  using enum SampleMode;
  return {
      {"greedy",
       {{.mode = greedy},
        {.mode = greedy, .logprobs = kMaxTopLogprobs},
        {.mode = score, .target = 8200, .logprobs = 3}}},
      {"draws",
       {{.mode = draw, .logprobs = 0},
        {.mode = draw, .filter_scale = 2, .draw_scale = 0.1F, .log_min_p = -3},
        {.mode = greedy}}},
      {"cuts",
       {{.mode = draw, .filter_scale = 1.7F, .draw_scale = 1.7F, .top_p = 0.9},
        {.mode = draw, .top_k = 40},
        {.mode = draw, .top_k = 1},  // only the last token kept can win
        {.mode = draw, .logprobs = 5, .filter_scale = 2, .top_k = 700, .top_p = 0.6},
        // So flat that one bucket of the histogram holds more tokens than a block can sort.
        {.mode = draw, .filter_scale = 0.002F, .top_p = 0.5}}},
      {"adjustments",
       {{.mode = greedy, .logprobs = 2, .bias_count = 3, .ban_eos = true},
        {.mode = draw, .repetition_penalty = 1.3F, .top_p = 0.8},
        {.mode = greedy, .frequency_penalty = 0.4F, .presence_penalty = -9},
        {.mode = draw, .no_repeat_ngram = 3}}},
      {"masks", {{.mode = greedy, .mask = 1}, {.mode = draw, .mask = 0, .top_p = 0.7}}},
      {"beams",
       {{.mode = beam, .logprobs = 0, .beam_sum = -1, .beam_rows = 3, .candidate_count = 12},
        {.mode = beam, .logprobs = 0, .repetition_penalty = 1.2F, .beam_sum = -1.25F},
        {.mode = beam, .logprobs = 0, .bias_count = 1, .beam_sum = -0.5F}}},
  };
}

/// All of a sampler's input but the rows and their logits.
bench::SamplerInput shared_input() {
  bench::SamplerInput input{.vocab_size = kSamplerVocabulary,
                            .token_limit = kTokenLimit,
                            .missing_tokens = {17, 4096},
                            .eos_tokens = {2, 8500},
                            .biases = {{5, 1.5F}, {8500, 30}, {4100, 20}},
                            .pages = {0, 1, 2}};
  // Tokens from every slice, which repeat, so that the penalties have something to find.
  for (int i = 0; i < kHistoryTokens; ++i) input.history.push_back(i % 7 * 1400 + 3);
  for (int i = 0; i < 2 * mask_words(kSamplerVocabulary); ++i) {
    input.masks.push_back(0x9E3779B9U * (i + 1) & 0x85EBCA6BU * (i + 7));
  }
  return input;
}

/// Each row follows another token of the one cached sequence.
Step step_for(const std::vector<SampleRow>& rows, const bench::SamplerInput& input) {
  Step step{.biases = input.biases};
  for (int length = kHistoryTokens; SampleRow row : rows) {
    add_piece(step, input.history, input.pages, length - 1, length, 0);
    row.slot = static_cast<int32_t>(step.rows.size());
    row.prompt_length = 20;
    row.seed = row.length = length--;
    step.add_row(row);
    step.candidate_count += row.candidate_count;
    step.mask_count = std::max(step.mask_count, row.mask + 1);
  }
  step.masks.assign(input.masks.begin(),
                    input.masks.begin() + step.mask_count * mask_words(kSamplerVocabulary));
  return step;
}

/// Throws for a wrong token or too large an error, and keeps the largest that was not.
struct Comparer {
  std::string where;
  double worst = 0;

  void same(const char* what, int32_t found, int32_t expected) const {
    require(found == expected, "{}: {} is {}, not {}", where, what, found, expected);
  }
  void near(const char* what, float found, float expected) {
    const double error = found == expected ? 0 : std::abs(found - expected);
    require(error <= kLogprobLimit, "{}: {} is {}, not {}", where, what, found, expected);
    worst = std::max(worst, error);
  }
};

void compare_cut(const Comparer& compare, const SampleRow& row, const RowInspection& seen) {
  const std::vector<RankKey> ranked = rank_tokens(seen.adjusted);
  const size_t kept =
      std::ranges::count_if(ranked, [&](RankKey key) { return key >= seen.cuts.top_p; });
  require(
      kept >= count_kept(ranked, row, -kTopPSlack) && kept <= count_kept(ranked, row, kTopPSlack),
      "{}: {} tokens are kept, not {}", compare.where, kept, count_kept(ranked, row, 0));
}

void compare_case(const Context& context, Backend& backend, const SamplerCase& trial,
                  Comparer& compare) {
  bench::SamplerInput input = shared_input();
  const Step step = step_for(trial.rows, input);
  const StepResult found = run_step(backend, step);
  std::vector<RowInspection> seen;
  for (int row = 0; row < std::ssize(step.rows); ++row) {
    const std::vector<float>& logits = seen.emplace_back(backend.inspect(row)).logits;
    require(std::ranges::all_of(logits, [](float logit) { return std::isfinite(logit); }),
            "{}: the logits are not finite", trial.name);
    input.logits.insert(input.logits.end(), logits.begin(), logits.end());
  }
  input.rows = step.rows;
  const Reference reference(context);
  bench::CpuSamplerRig rig(input, reference.threads());
  const bench::SamplerOutput expected = rig.run(bench::SamplerMethod::select);

  for (size_t index = 0; index < step.rows.size(); ++index) {
    const SampleRow& row = step.rows[index];
    if (row.mode == SampleMode::beam) continue;
    compare.where = fmt::format("{}, row {}", trial.name, index);
    // With tokens missing from the vocabulary, every row that chooses is adjusted.
    for (int token = 0; row.chooses() && token < kTokenLimit; ++token) {
      compare.near("an adjusted logit", seen[index].adjusted[token],
                   rig.adjusted()[index * kSamplerVocabulary + token]);
    }
    if (row.truncates()) compare_cut(compare, row, seen[index]);
    compare.same("the token", found.sampled[index].token, expected.sampled[index].token);
    if (row.logprobs < 0) continue;
    compare.near("the logprob", found.sampled[index].logprob, expected.sampled[index].logprob);
    for (int rank = 0; rank < row.logprobs; ++rank) {
      const size_t at = index * kMaxTopLogprobs + rank;
      compare.same("an alternative", found.top_logprobs[at].token, expected.top_logprobs[at].token);
      compare.near("an alternative's logprob", found.top_logprobs[at].logprob,
                   expected.top_logprobs[at].logprob);
    }
  }
  for (int rank = 0; rank < step.candidate_count; ++rank) {
    const BeamCandidate& candidate = found.candidates[rank];
    compare.where = fmt::format("{}, candidate {}", trial.name, rank);
    compare.same("the beam", candidate.beam, expected.candidates[rank].beam);
    compare.same("the token", candidate.token, expected.candidates[rank].token);
    compare.near("the sum", candidate.sum, expected.candidates[rank].sum);
    compare.near("the logprob", candidate.logprob, expected.candidates[rank].logprob);
  }
}

}  // namespace

Finding check_sampler(const Context& context) {
  const bench::SamplerInput input = shared_input();
  bench::ModelShape shape = small_shape();
  shape.vocab_size = input.vocab_size;
  Checkpoint checkpoint = bench::lively_checkpoint(shape);
  checkpoint.generation.eos_tokens = input.eos_tokens;
  const std::unique_ptr<Backend> backend =
      context.open(checkpoint, {.max_batch = kSamplerRows,
                                .kv_tokens = kHistoryTokens,
                                .token_limit = input.token_limit,
                                .missing_tokens = input.missing_tokens});
  Step prompt;
  add_piece(prompt, input.history, input.pages, 0, kHistoryTokens, 1);
  run_step(*backend, prompt);

  Comparer compare;
  std::string names;
  for (const SamplerCase& trial : sampler_cases()) {
    compare_case(context, *backend, trial, compare);
    names += fmt::format("{}{}", names.empty() ? "" : ", ", trial.name);
  }
  return {fmt::format("{}: tokens equal {}, and logprobs are within {:.1e}", names,
                      Reference(context).name(), compare.worst),
          {{"error", compare.worst}, {"limit", kLogprobLimit}}};
}

}  // namespace cria::check
