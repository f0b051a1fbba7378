#include "engine/decoding/lookup_drafter.h"

#include <cstdint>
#include <unordered_map>
#include <utility>

namespace cria {
namespace {

// These bound the work for a token, however long or repetitive the text.
constexpr int kMostOccurrences = 32;
constexpr int kLongestMatch = 32;

/// Where each pair of neighbouring tokens occurs in one sequence. A pair's place is the position of
/// the token after it, so 0 can mean none.
class PairIndex {
 public:
  struct Match {
    int next = 0;  ///< The position of the token that followed it.
    int length = 0;
  };

  /// The longest recent match for the sequence's end; of equal ones, the latest.
  Match find(const DraftRequest& text) {
    const int end = text.known();
    for (auto place = static_cast<int>(earlier_.size()); place <= end; ++place) {
      const uint64_t pair = static_cast<uint64_t>(text.at(place - 2)) << 32 | text.at(place - 1);
      earlier_.push_back(std::exchange(latest_[pair], place));
    }
    Match best;
    int place = earlier_[end];
    for (int seen = 0; place > 0 && seen < kMostOccurrences; ++seen, place = earlier_[place]) {
      int length = 2;
      while (length < std::min(place, kLongestMatch) &&
             text.at(place - length - 1) == text.at(end - length - 1)) {
        ++length;
      }
      if (length > best.length) best = {place, length};
      if (length == kLongestMatch) break;
    }
    return best;
  }

 private:
  std::unordered_map<uint64_t, int> latest_;
  std::vector<int> earlier_ = {0, 0};  // for each place, the one before it with the same pair
};

class LookupDrafter final : public Drafter {
 public:
  explicit LookupDrafter(int slots) : indices_(slots) {}

  [[nodiscard]] double pass_cost() const override { return 0; }

  /// Laplace's rule of succession: each token of a match after its first two was a right guess.
  double confidence(const DraftRequest& request) override {
    const int length = indices_[request.slot].find(request).length;
    return length == 0 ? 0 : (length - 1.0) / (length + 1.0);
  }

  void propose(std::span<const DraftRequest> requests) override {
    for (const DraftRequest& request : requests) {
      const int next = indices_[request.slot].find(request).next;
      // Past the known tokens, `at` reads the draft itself, which continues a cycle.
      for (int i = 0; i < request.length; ++i) request.draft->push_back(request.at(next + i));
    }
  }

  void forget(int slot) override { indices_[slot] = {}; }

 private:
  std::vector<PairIndex> indices_;
};

}  // namespace

std::unique_ptr<Drafter> make_lookup_drafter(int slots) {
  return std::make_unique<LookupDrafter>(slots);
}

}  // namespace cria
