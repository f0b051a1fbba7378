#include "engine/request/beam_options.h"

#include <algorithm>

#include "engine/request/request_checks.h"

namespace cria {
namespace {

// Any length to this power is a finite double.
constexpr double kMaxLengthPenalty = 32;

/// The first key that asks for sampling, or an empty one. A filter's "off" value asks for nothing.
std::string_view first_sampling_option(const SamplingOptions& sampling) {
  if (sampling.temperature.value_or(0) > 0) return "temperature";
  if (sampling.top_k.value_or(0) > 0) return "top_k";
  if (sampling.top_p.value_or(1) < 1) return "top_p";
  if (sampling.min_p.value_or(0) > 0) return "min_p";
  return sampling.temperature_last.value_or(false) ? "temperature_last" : "";
}

}  // namespace

void check_beam_options(const Request& request, int max_batch) {
  require_within("num_beams", request.num_beams, 1, kMaxBeams);
  require_within("length_penalty", request.length_penalty, -kMaxLengthPenalty, kMaxLengthPenalty);
  if (request.num_beams == 1) {
    if (request.length_penalty == 1 && request.early_stopping == EarlyStopping::when_behind) return;
    refuse(request.length_penalty != 1 ? "length_penalty" : "early_stopping",
           "length_penalty and early_stopping act only on beam search; set num_beams to 2 or more");
  }
  if (const std::string_view key = first_sampling_option(request.sampling); !key.empty()) {
    refuse(key,
           fmt::format("num_beams cannot go with {}: beam search ranks sequences and draws nothing",
                       key == "temperature" ? "a temperature above 0" : key));
  }
  if (request.n > request.num_beams) {
    refuse("n",
           fmt::format("n is {}, but a search with num_beams {} keeps only that many sequences",
                       request.n, request.num_beams));
  }
  if (request.num_beams > max_batch) {
    refuse("num_beams",
           fmt::format("num_beams is {}, but beams run together and the engine's max_batch is {}",
                       request.num_beams, max_batch));
  }
}

void plan_beams(const Request& request, const Capacity& capacity, Job& job) {
  const int width = request.num_beams;
  const int per_beam =
      std::clamp(1 + static_cast<int>(job.end_tokens.size()), 2, kMaxCandidatesPerBeam);
  job.beams = {width, per_beam * width, request.length_penalty, request.early_stopping};
  job.row.mode = SampleMode::beam;

  const auto prompt = static_cast<int>(job.prompt.size());
  const int own_pages =
      capacity.longest_run(capacity.pages - capacity.most_held(prompt / kPageTokens), width);
  // The last token never enters the cache.
  const int fitting = std::max(0, own_pages * kPageTokens - prompt % kPageTokens) + 1;
  if (request.max_tokens && job.max_tokens > fitting) {
    refuse("max_tokens",
           fmt::format("the cache has room for {} beams of {} tokens after this prompt, not {}; "
                       "lower max_tokens or num_beams, or raise the engine's kv_tokens",
                       width, fitting, job.max_tokens));
  }
  job.max_tokens = std::min(job.max_tokens, fitting);
}

}  // namespace cria
