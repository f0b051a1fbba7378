#include "engine/decoding/model_drafter.h"

#include <algorithm>
#include <utility>

#include "engine/cache/page_table.h"
#include "engine/decoding/draft_lengths.h"

namespace cria {
namespace {

// High, so that a draft model is tried before it is judged.
constexpr double kFirstAcceptance = 0.9;
// What is learnt of the two models outlasts requests.
constexpr double kMemory = 0.99;
constexpr double kKeptEachStep = 0.998;
// The steps over which catching up with a sequence has to pay.
constexpr int kHorizon = 128;

/// It has a cache of its own, and fills it only when asked for a draft: a sequence that is not
/// worth drafting for costs nothing.
class ModelDrafter final : public Drafter {
 public:
  ModelDrafter(std::unique_ptr<Backend> backend, int vocab_size, double pass_cost,
               bool prefix_cache)
      : backend_(std::move(backend)),
        capacity_(backend_->info().capacity),
        vocab_size_(vocab_size),
        pass_cost_(pass_cost),
        prefix_cache_(prefix_cache),
        pool_(capacity_.pages, capacity_.spare_pages),
        lanes_(capacity_.sequences, Lane{PageTable(pool_)}) {}

  [[nodiscard]] double pass_cost() const override { return pass_cost_; }

  double confidence(const DraftRequest& request) override {
    if (!has_room(request, kMaxDraftTokens)) return 0;
    acceptance_.fade(kKeptEachStep);
    const int behind = request.known() - lanes_[request.slot].cached;
    const double catching_up = behind * pass_cost_ * backend_->info().token_cost;
    const double horizon =
        std::min(kHorizon, request.job->max_tokens - static_cast<int>(request.output.size()));
    return acceptance_.estimate(kFirstAcceptance) * horizon / (horizon + catching_up);
  }

  void propose(std::span<const DraftRequest> requests) override {
    std::vector<const DraftRequest*> active;
    // Like a prompt, catching up is spread over steps, so that it stalls no other stream.
    int allowance = capacity_.step_tokens;
    for (const DraftRequest& request : requests) {
      if (!has_room(request, request.length) || !catch_up(request, allowance)) continue;
      Lane& lane = lanes_[request.slot];
      lane.known = request.known();
      lane.pages.grow(end_of(request, request.length));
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
    Lane& lane = lanes_[slot];
    lane.cached = std::min(lane.cached, lane.known + accepted);
    acceptance_.record(drafted, accepted);
  }

  void forget(int slot) override { lanes_[slot] = {PageTable(pool_)}; }

 private:
  struct Lane {
    PageTable pages;
    int cached = 0;
    int known = 0;  ///< The sequence's length when it was last drafted for.
  };

  /// A draft's last token does not go through the model.
  [[nodiscard]] int end_of(const DraftRequest& request, int length) const {
    return std::min(request.known() + length - 1, capacity_.context);
  }

  [[nodiscard]] bool has_room(const DraftRequest& request, int length) const {
    const int most = request.job->max_tokens - static_cast<int>(request.output.size());
    return request.known() <= capacity_.context &&
           lanes_[request.slot].pages.shortfall(end_of(request, std::min(length, most))) <=
               pool_.free_pages();
  }

  /// Spends `allowance` on tokens that the cache lacks. True once the first pass can take the rest.
  bool catch_up(const DraftRequest& request, int& allowance) {
    Lane& lane = lanes_[request.slot];
    const int end = request.known() - 1;
    const auto token_at = [&](int position) { return request.at(position); };
    const CacheSalt& salt = request.job->cache_salt;
    if (prefix_cache_ && lane.pages.pages().empty() && allowance > 0) {
      lane.cached = lane.pages.adopt_listed(end, salt, token_at);
    }
    // It is one behind after a draft that stood whole.
    const int behind = end - lane.cached;
    const int count = behind > 1 ? std::min(behind, allowance) : 0;
    allowance -= count;
    lane.pages.grow(lane.cached + count);
    feed(request, lane.cached + count);
    if (prefix_cache_) lane.pages.list(std::min(lane.cached, end), salt, token_at);
    return end - lane.cached <= 1;
  }

  /// Adds the tokens before `end` that the cache lacks to the step, running it whenever it is full.
  void feed(const DraftRequest& request, int end) {
    Lane& lane = lanes_[request.slot];
    while (lane.cached < end) {
      if (std::ssize(step_.tokens) == capacity_.step_tokens) run_step();
      const int count = std::min(end - lane.cached,
                                 capacity_.step_tokens - static_cast<int>(step_.tokens.size()));
      step_.add_sequence(lane.cached, count, lane.pages.pages());
      for (int i = 0; i < count; ++i) {
        // Two models may pad the same vocabulary differently.
        step_.tokens.push_back(std::min(request.at(lane.cached++), vocab_size_ - 1));
      }
    }
  }

  void ask_for_token(const DraftRequest& request) {
    Lane& lane = lanes_[request.slot];
    const int end = request.known() + static_cast<int>(request.draft->size());
    // A draft that came to nothing leaves every token cached, and logits need the last again.
    lane.cached = std::min(lane.cached, end - 1);
    feed(request, end);
    const int first_page = step_.sequences.back().first_page;

    const Job& job = *request.job;
    SampleRow& row = step_.add_row(job.row_at(end, request.choice, first_page));
    row.logprobs = -1;
    if (row.top_k >= vocab_size_) row.top_k = 0;
    row.first_bias = static_cast<int32_t>(step_.biases.size());
    for (const TokenBias& bias : job.biases) {
      if (bias.token < vocab_size_) step_.biases.push_back(bias);
    }
    row.bias_count = static_cast<int32_t>(step_.biases.size()) - row.first_bias;
    askers_.push_back(request.draft);
  }

  void run_step() {
    backend_->launch(step_);
    backend_->collect(result_);
    for (size_t row = 0; row < askers_.size(); ++row) {
      if (result_.sampled[row].token >= 0) askers_[row]->push_back(result_.sampled[row].token);
    }
    step_.clear();
    askers_.clear();
  }

  std::unique_ptr<Backend> backend_;
  Capacity capacity_;
  int vocab_size_;
  double pass_cost_;
  bool prefix_cache_;

  PagePool pool_;
  std::vector<Lane> lanes_;
  AcceptanceRate acceptance_{kMemory};

  Step step_;
  std::vector<std::vector<Token>*> askers_;  // the draft of each of its rows
  StepResult result_;
};

}  // namespace

std::unique_ptr<Drafter> make_model_drafter(std::unique_ptr<Backend> backend, int vocab_size,
                                            double pass_cost, bool prefix_cache) {
  return std::make_unique<ModelDrafter>(std::move(backend), vocab_size, pass_cost, prefix_cache);
}

}  // namespace cria
