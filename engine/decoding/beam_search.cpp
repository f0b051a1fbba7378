#include "engine/decoding/beam_search.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <functional>
#include <utility>

namespace cria {

BeamSearch::BeamSearch(const Job& job, const JobContext& context)
    : job_(job), options_(*job.beams), beams_{{kPrompt, 0, ChoiceWriter(job, 0, context)}} {}

void BeamSearch::read_tokens(const Beam& beam, int first, std::span<Token> out) const {
  int at = beam.tip;
  for (int index = length_ - 1; index >= first; --index, at = links_[at].previous) {
    if (index - first < std::ssize(out)) out[index - first] = links_[at].delta.tokens.front();
  }
}

std::span<const int> BeamSearch::advance(std::span<const BeamCandidate> candidates,
                                         std::span<const Sampled> top) {
  ++length_;
  parents_.clear();
  std::vector<Beam> next;
  for (int rank = 0; rank < std::ssize(candidates) && std::ssize(next) < options_.width; ++rank) {
    const BeamCandidate& candidate = candidates[rank];
    if (candidate.token < 0) break;
    const Beam& parent = beams_[candidate.beam];
    ChoiceWriter writer = parent.writer;
    Delta delta;
    writer.push({candidate.token, candidate.logprob},
                top.subspan(candidate.beam * kMaxTopLogprobs, kMaxTopLogprobs), delta);
    if (!delta.finish_reason) {
      next.push_back({link(parent.tip, std::move(delta)), candidate.sum, std::move(writer),
                      parent.constraint});
      if (next.back().constraint) next.back().constraint->push(candidate.token);
      parents_.push_back(candidate.beam);
    } else if (rank < options_.width) {
      keep_if_good({link(parent.tip, std::move(delta)), score(candidate.sum, length_)});
    }
  }
  beams_.swap(next);
  if (beams_.empty() || is_decided()) {
    beams_.clear();
    parents_.clear();
  }
  return parents_;
}

std::vector<std::vector<Delta>> BeamSearch::choices() const {
  std::vector<std::vector<Delta>> choices(std::min<size_t>(job_.choices, finished_.size()));
  for (int index = 0; std::vector<Delta>& parts : choices) {
    for (int at = finished_[index].tip; at != kPrompt; at = links_[at].previous) {
      parts.emplace_back(links_[at].delta).index = index;
    }
    parts.front().score =
        static_cast<float>(std::clamp<double>(finished_[index++].score, -FLT_MAX, FLT_MAX));
    std::ranges::reverse(parts);
  }
  return choices;
}

double BeamSearch::score(float sum, int length) const {
  return sum / std::pow(length, options_.length_penalty);
}

int BeamSearch::link(int previous, Delta delta) {
  links_.push_back({previous, std::move(delta)});
  return static_cast<int>(links_.size()) - 1;
}

void BeamSearch::keep_if_good(const Finished& finished) {
  finished_.insert(
      std::ranges::upper_bound(finished_, finished.score, std::greater<>(), &Finished::score),
      finished);
  if (std::ssize(finished_) > options_.width) finished_.pop_back();
}

bool BeamSearch::is_decided() const {
  if (std::ssize(finished_) < options_.width) return false;
  if (options_.early_stopping == EarlyStopping::at_once) return true;
  const bool gains_by_growing =
      options_.early_stopping == EarlyStopping::never && options_.length_penalty > 0;
  return score(beams_.front().sum, gains_by_growing ? job_.max_tokens : length_) <=
         finished_.back().score;
}

}  // namespace cria
