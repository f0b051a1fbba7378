#include "engine/decoding/beam_search.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <functional>
#include <ranges>
#include <utility>

namespace cria {

BeamSearch::BeamSearch(const Job& job, const JobContext& context, const grammar::Compiled* compiled)
    : job_(job),
      options_(*job.beams),
      beams_{{kPrompt, 0, ChoiceWriter(job, 0, context, compiled)}} {
  if (job.is_masked()) beams_.front().constraint.emplace(job, context.tokenizer, compiled);
}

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
  for (int rank = 0; rank < std::ssize(candidates) && candidates[rank].token >= 0; ++rank) {
    const BeamCandidate& candidate = candidates[rank];
    Beam& parent = beams_[candidate.beam];
    ChoiceWriter writer = parent.writer;
    Delta delta;
    writer.push({candidate.token, candidate.logprob},
                top.subspan(candidate.beam * kMaxTopLogprobs, kMaxTopLogprobs), delta);
    if (delta.finish_reason == FinishReason::stop && parent.constraint) {
      delta.finish_reason = parent.constraint->judge_stop(candidate.token, writer.cut_at());
    }
    const std::optional<FinishReason> reason = delta.finish_reason;
    // One that completes a grammar finishes at any rank: there may be few ways to end, all
    // unlikely.
    const bool completes = job_.is_bound() && reason != FinishReason::length;
    if (!reason && std::ssize(next) < options_.width) {
      next.push_back({link(parent.tip, std::move(delta)), candidate.sum, std::move(writer)});
      parents_.push_back(candidate.beam);
    } else if (reason && (rank < options_.width || completes)) {
      const bool is_whole =
          reason != FinishReason::invalid && (reason != FinishReason::length || !job_.is_bound());
      keep_if_good({link(parent.tip, std::move(delta)), is_whole, score(candidate.sum, length_)});
    }
  }
  if (job_.is_masked()) hand_down_constraints(next);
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

/// Copying a constraint takes time in proportion to its output. So a beam's first child takes its
/// parent's, and the others reuse those of beams that have no child.
void BeamSearch::hand_down_constraints(std::vector<Beam>& children) {
  std::vector<int> heirs(beams_.size(), kNone);
  for (int child = static_cast<int>(children.size()); child-- > 0;) heirs[parents_[child]] = child;
  size_t childless = 0;
  for (int child = 0; child < std::ssize(children); ++child) {
    const Beam& parent = beams_[parents_[child]];
    if (heirs[parents_[child]] == child) continue;
    while (childless < heirs.size() && heirs[childless] != kNone) ++childless;
    if (childless == heirs.size()) {
      children[child].constraint = parent.constraint;
      continue;
    }
    Beam& donor = beams_[childless++];
    retrace(*donor.constraint, donor.tip, parent.tip);
    children[child].constraint = std::move(donor.constraint);
  }
  for (int child = 0; Beam& beam : children) {
    if (!beam.constraint) beam.constraint = std::move(beams_[parents_[child]].constraint);
    beam.constraint->push(links_[beam.tip].delta.tokens.front());
    ++child;
  }
}

/// Moves a constraint between two tips of equal depth, by way of their common ancestor.
void BeamSearch::retrace(Constraint& constraint, int from, int to) const {
  std::vector<Token> tokens;
  for (; from != to; from = links_[from].previous, to = links_[to].previous) {
    tokens.push_back(links_[to].delta.tokens.front());
  }
  constraint.rewind(static_cast<int>(tokens.size()));
  for (const Token token : std::views::reverse(tokens)) constraint.push(token);
}

std::string BeamSearch::text_at(int tip) const {
  std::string backwards;
  for (int at = tip; at != kPrompt; at = links_[at].previous) {
    std::string part = links_[at].delta.text;
    for (const ToolCall& call : links_[at].delta.tool_calls) part += call.name + call.arguments;
    backwards.append(part.rbegin(), part.rend());
  }
  return {backwards.rbegin(), backwards.rend()};
}

void BeamSearch::keep_if_good(Finished finished) {
  const auto place = [&] {
    return std::ranges::upper_bound(finished_, finished.merit(), std::greater<>(),
                                    &Finished::merit);
  };
  if (place() - finished_.begin() >= options_.width) return;
  // A grammar leaves so few texts that the search would otherwise return each as different tokens.
  if (job_.is_bound()) {
    finished.text = text_at(finished.tip);
    const auto twin = std::ranges::find(finished_, finished.text, &Finished::text);
    if (twin < place()) return;
    if (twin != finished_.end()) finished_.erase(twin);
  }
  const auto at = place();
  finished_.insert(at, std::move(finished));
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
