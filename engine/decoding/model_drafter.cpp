#include "engine/decoding/model_drafter.h"

#include <algorithm>
#include <utility>

#include "engine/cache/page_table.h"
#include "engine/decoding/draft_lengths.h"

namespace cria {
namespace {

// The acceptance rate assumed at first. High, so that a draft model is tried before it is judged.
constexpr double kFirstAcceptance = 0.9;
// The weight that the record of accepted tokens keeps with each token checked, and with each
// sequence considered. Near 1, since how well two models agree outlasts requests.
constexpr double kMemory = 0.99;
constexpr double kRecordKept = 0.998;
// The steps within which computing a sequence's earlier tokens has to pay for itself.
constexpr int kHorizon = 128;

/// Between two slides of its windows, a sequence may catch up by a step and then get a draft.
Capacity with_room_for_a_draft(Capacity capacity) {
  capacity.step_tokens += kMaxDraftTokens + 2;
  return capacity;
}

/// The draft model has a key-value cache of its own, which catches up with a sequence only when
/// asked for a draft. A sequence that is not worth drafting for therefore costs nothing.
class ModelDrafter final : public Drafter {
 public:
  ModelDrafter(std::unique_ptr<Backend> backend, int vocab_size, double pass_cost,
               bool prefix_cache)
      : backend_(std::move(backend)),
        capacity_(backend_->info().capacity),
        round_capacity_(with_room_for_a_draft(capacity_)),
        vocab_size_(vocab_size),
        pass_cost_(pass_cost),
        prefix_cache_(prefix_cache),
        pool_(capacity_.pages, capacity_.spare_pages),
        caches_(capacity_.sequences, SequenceCache{PageTable(pool_, round_capacity_)}) {}

  [[nodiscard]] double pass_cost() const override { return pass_cost_; }

  [[nodiscard]] double context_cost(int known) const override {
    return pass_cost_ * context_cost_at(backend_->info().context_costs, known).of_one_token();
  }

  double confidence(const DraftRequest& request) override {
    if (!has_room(request, kMaxDraftTokens)) return 0;
    acceptance_.fade(kRecordKept);
    const int behind = request.known() - caches_[request.slot].tokens;
    const double catching_up = behind * pass_cost_ * backend_->info().token_cost;
    const double horizon =
        std::min(kHorizon, request.job->max_tokens - static_cast<int>(request.output.size()));
    return acceptance_.estimate(kFirstAcceptance) * horizon / (horizon + catching_up);
  }

  void propose(std::span<const DraftRequest> requests) override {
    std::vector<const DraftRequest*> active;
    // Like a prompt, catching up is spread over steps, so that it stalls no other sequence.
    int allowance = capacity_.step_tokens;
    for (const DraftRequest& request : requests) {
      SequenceCache& cache = caches_[request.slot];
      cache.pages.slide(std::min(cache.tokens, request.known() - 1),
                        static_cast<int>(request.job->prompt.size()));
      if (!has_room(request, request.length) || !catch_up(request, allowance)) continue;
      cache.known = request.known();
      cache.pages.grow(end_of(request, request.length));
      active.push_back(&request);
    }
    if (!step_.tokens.empty()) run_step();
    for (int length = 1; !active.empty(); ++length) {
      for (const DraftRequest* request : active) ask_for_token(*request);
      run_step();
      // A row that fails gives no token, which ends its draft.
      std::erase_if(active, [&](const DraftRequest* request) {
        return std::ssize(*request->draft) < length || length == request->length ||
               request->known() + length > capacity_.context;
      });
    }
  }

  void verified(int slot, int drafted, int accepted) override {
    SequenceCache& cache = caches_[slot];
    cache.tokens = std::min(cache.tokens, cache.known + accepted);
    acceptance_.record(drafted, accepted);
  }

  void forget(int slot) override { caches_[slot] = {PageTable(pool_, round_capacity_)}; }

 private:
  /// What the draft model has computed of the sequence in one slot.
  struct SequenceCache {
    PageTable pages;
    int tokens = 0;
    int known = 0;  ///< The sequence's length when it was last drafted for.
  };

  /// A draft's last token does not go through the model.
  [[nodiscard]] int end_of(const DraftRequest& request, int length) const {
    return std::min(request.known() + length - 1, capacity_.context);
  }

  [[nodiscard]] bool has_room(const DraftRequest& request, int length) const {
    const int most = request.job->max_tokens - static_cast<int>(request.output.size());
    return request.known() <= capacity_.context &&
           caches_[request.slot].pages.missing(end_of(request, std::min(length, most))) <=
               pool_.free_pages();
  }

  /// Spends `allowance` on tokens that the cache lacks. True once it lacks two at most, which go
  /// into the step that makes the first guess.
  bool catch_up(const DraftRequest& request, int& allowance) {
    SequenceCache& cache = caches_[request.slot];
    const int end = request.known() - 1;
    const PageTable::Text text{request.job->cache_salt,
                               [&](int position) { return request.at(position); }};
    if (prefix_cache_ && cache.pages.pages().empty() && allowance > 0) {
      cache.tokens = cache.pages.reuse_prefix(end, text);
    }
    // After a draft that was accepted whole, the cache lacks that draft's last token.
    const int behind = end - cache.tokens;
    const int count = behind > 1 ? std::min(behind, allowance) : 0;
    allowance -= count;
    cache.pages.grow(cache.tokens + count);
    feed(request, cache.tokens + count);
    if (prefix_cache_) cache.pages.add_to_prefix_cache(std::min(cache.tokens, end), text);
    return end - cache.tokens <= 1;
  }

  /// Adds the tokens before `end` that the cache lacks to the step, running it whenever it is full.
  void feed(const DraftRequest& request, int end) {
    SequenceCache& cache = caches_[request.slot];
    while (cache.tokens < end) {
      if (std::ssize(step_.tokens) == capacity_.step_tokens) run_step();
      const int count = std::min(end - cache.tokens,
                                 capacity_.step_tokens - static_cast<int>(step_.tokens.size()));
      first_page_ = cache.pages.add_span(step_, cache.tokens, count);
      for (int i = 0; i < count; ++i) {
        // Two models may pad the same vocabulary differently.
        step_.tokens.push_back(std::min(request.at(cache.tokens++), vocab_size_ - 1));
      }
    }
  }

  void ask_for_token(const DraftRequest& request) {
    SequenceCache& cache = caches_[request.slot];
    const int end = request.known() + static_cast<int>(request.draft->size());
    // After an empty draft every known token is cached, but the last must run again for its logits.
    cache.tokens = std::min(cache.tokens, end - 1);
    feed(request, end);

    const Job& job = *request.job;
    SampleRow& row = step_.add_row(job.row_at(end, request.choice, first_page_));
    row.logprobs = -1;
    if (row.top_k >= vocab_size_) row.top_k = 0;
    row.first_bias = static_cast<int32_t>(step_.biases.size());
    for (const TokenBias& bias : job.biases) {
      if (bias.token < vocab_size_) step_.biases.push_back(bias);
    }
    row.bias_count = static_cast<int32_t>(step_.biases.size()) - row.first_bias;
    row_drafts_.push_back(request.draft);
  }

  void run_step() {
    backend_->launch(step_);
    backend_->collect(result_);
    for (size_t row = 0; row < row_drafts_.size(); ++row) {
      if (result_.sampled[row].token >= 0) row_drafts_[row]->push_back(result_.sampled[row].token);
    }
    step_.clear();
    row_drafts_.clear();
  }

  std::unique_ptr<Backend> backend_;
  Capacity capacity_;
  Capacity round_capacity_;  // for the page tables
  int vocab_size_;
  double pass_cost_;
  bool prefix_cache_;

  PagePool pool_;
  std::vector<SequenceCache> caches_;
  AcceptanceRate acceptance_{kMemory};

  Step step_;
  int first_page_ = 0;                           // of its last span
  std::vector<std::vector<Token>*> row_drafts_;  // where the token of each row of `step_` goes
  StepResult result_;
};

}  // namespace

std::unique_ptr<Drafter> make_model_drafter(std::unique_ptr<Backend> backend, int vocab_size,
                                            double pass_cost, bool prefix_cache) {
  return std::make_unique<ModelDrafter>(std::move(backend), vocab_size, pass_cost, prefix_cache);
}

}  // namespace cria
