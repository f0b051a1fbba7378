#pragma once

#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "engine/decoding/constraint.h"
#include "engine/output/choice_writer.h"

namespace cria {

/// The bookkeeping of transformers' beam search: which candidates go on, which have finished, and
/// when nothing better can come. It starts with one beam, the prompt.
class BeamSearch {
 public:
  struct Beam {
    int tip;    ///< The link of its last token.
    float sum;  ///< Of its tokens' adjusted logprobs.
    ChoiceWriter writer;
    std::optional<Constraint> constraint;
  };

  /// `job`, its `compiled` grammar if it has one, and what `context` refers to must outlive the
  /// search.
  BeamSearch(const Job& job, const JobContext& context, const grammar::Compiled* compiled);

  /// Best first; empty once the search is over.
  [[nodiscard]] std::span<Beam> beams() { return beams_; }
  [[nodiscard]] int beam_count() const { return static_cast<int>(beams_.size()); }
  /// How many tokens each beam has generated.
  [[nodiscard]] int length() const { return length_; }

  /// Copies the beam's tokens from index `first` on, until `out` is full.
  void read_tokens(const Beam& beam, int first, std::span<Token> out) const;

  /// Takes a step's candidates, and `kMaxTopLogprobs` entries of `top` for each beam. Returns the
  /// beam that each of the new ones continues.
  std::span<const int> advance(std::span<const BeamCandidate> candidates,
                               std::span<const Sampled> top);

  /// The deltas of each finished beam, best first. There may be fewer than the job's choices.
  [[nodiscard]] std::vector<std::vector<Delta>> choices() const;

 private:
  static constexpr int kPrompt = -1;  // in place of a link

  /// One token, in a tree whose root is the prompt. Beams share their beginnings, so a step costs
  /// the same however long they are.
  struct Link {
    int previous;
    Delta delta;
  };
  struct Finished {
    int tip;
    bool whole;  ///< Under a constraint, false for one that is cut off or invalid.
    double score;
    std::string text;  ///< With its calls. Only under a grammar.

    [[nodiscard]] std::pair<bool, double> merit() const { return {whole, score}; }
  };

  [[nodiscard]] double score(float sum, int length) const;
  int link(int previous, Delta delta);
  void hand_down_constraints(std::vector<Beam>& children);
  void retrace(Constraint& constraint, int from, int to) const;
  void keep_if_good(Finished finished);
  [[nodiscard]] std::string text_at(int tip) const;
  [[nodiscard]] bool is_decided() const;

  const Job& job_;
  const BeamOptions& options_;
  int length_ = 0;
  std::vector<Link> links_;
  std::vector<Beam> beams_;
  std::vector<int> parents_;
  std::vector<Finished> finished_;  // best first
};

}  // namespace cria
