#include "engine/scheduler/sequence.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "engine/scheduler/prefetch.h"

namespace cria {

Sequence::Sequence(std::shared_ptr<Channel> channel, grammar::CompiledPtr compiled, int choice,
                   SequenceResources& resources)
    : rank(channel->job().priority),
      resources_(resources),
      channel_(std::move(channel)),
      job_(channel_->job()),
      compiled_(std::move(compiled)),
      choice_(choice),
      pages_(resources.pool, resources.context.capacity),
      unscored_{.end = job_.echo && choice == 0 ? prompt_length() - 1 : 0} {}

bool Sequence::start(const Sequence* sibling, int reserved_pages, Step& step) {
  // It needs logits after its last token and after each unscored one, so it runs those itself.
  const int reusable = unscored_.empty() ? demand().end - 1 : unscored_.first;
  const bool isolated = page_source_ == PageSource::isolated;
  // Pages are copied before a step runs, so a part-filled one must come from an earlier step.
  int reused = sibling != nullptr && sibling->cached_.before_step >= reusable
                   ? reusable
                   : reusable / kPageTokens * kPageTokens;
  const bool forks = sibling != nullptr && pages_.fork(sibling->pages_, reused);
  if (!forks) {
    const bool may_reuse = resources_.context.has_prefix_cache && job_.reuses_prefix && !isolated;
    reused = may_reuse ? pages_.reuse_prefix(reusable, text()) : 0;
  }
  if (missing_pages(inputs()) + reserved_pages > resources_.pool.free_pages()) {
    pages_.clear();
    return false;
  }
  if (forks) pages_.copy_rest(sibling->pages_, reused, step.copies);

  cached_.after_step = reused;
  if (!isolated) page_source_ = reused > 0 ? PageSource::borrowed : PageSource::own;
  slot_ = resources_.slots.take(job_.width());
  if (std::exchange(phase_, Phase::running) != Phase::waiting) return true;
  if (choice_ == 0) channel_->note_start();
  count_prompt(reused);
  return true;
}

PageTable::Text Sequence::text() const {
  return {job_.cache_salt, [this](int position) { return known_at(position); }};
}

void Sequence::count_prompt(int reused) {
  if (choice_ != 0) return;  // the choices share one prompt
  channel_->set_cached_tokens(reused);
  resources_.totals.prompt_tokens += prompt_length();
  resources_.totals.cached_tokens += reused;
}

void Sequence::preempt() {
  if (phase_ == Phase::running) release();
  phase_ = Phase::preempted;
}

void Sequence::retire() {
  if (phase_ == Phase::running) release();
  phase_ = Phase::finished;
  drop_rows_in_flight();
}

void Sequence::release() {
  resources_.slots.release(std::exchange(slot_, kNone), job_.width());
  pages_.clear();
  cached_ = {};
}

void Sequence::finish(FinishReason reason) {
  retire();
  write_end(reason);
}

void Sequence::fail(const Error& error) {
  retire();
  channel_->fail(error);
}

int Sequence::open_span(int end, Step& step) {
  const int start = std::exchange(cached_.after_step, end);
  pages_.grow(end);
  const int first_page = pages_.add_span(step, start, end - start);
  for (int position = start; position < std::min(end, prompt_length() - 1); ++position) {
    add_known_token(position, step);
  }
  // The pages need not be computed yet: each layer writes all of a step's keys before it reads any,
  // so even a sequence later in this step can use them.
  const int tokens = std::min(end, known());
  if (resources_.context.has_prefix_cache && pages_.has_new_page(tokens)) {
    pages_.add_to_prefix_cache(tokens, text());
  }
  return first_page;
}

void Sequence::add_known_token(int position, Step& step) {
  step.tokens.push_back(known_at(position));
  if (unscored_.empty() || position < unscored_.first) return;
  unscored_.first = position + 1;
  step.add_row({.mode = SampleMode::score,
                .target = known_at(position + 1),
                .logprobs = std::max(job_.row.logprobs, 0),
                .length = position + 1});
}

int Sequence::add_biases(Step& step) const {
  const auto first = static_cast<int>(step.biases.size());
  if (!job_.biases.empty()) {
    step.biases.insert(step.biases.end(), job_.biases.begin(), job_.biases.end());
  }
  return first;
}

SampleRow& Sequence::add_sampling_row(int position, int first_page, int first_bias,
                                      Step& step) const {
  SampleRow& row = step.add_row(job_.row_at(position, choice_, first_page));
  row.first_bias = first_bias;
  if (job_.is_masked()) row.mask = step.mask_count++;
  if (job_.inspect) step.overlaps = false;
  return row;
}

Outcome Sequence::read_prompt_score(const SampleRow& row, const StepResult& result, int index) {
  const Sampled& sampled = result.sampled[index];
  if (sampled.token < 0) return recover(row, sampled.token);
  channel_->add_prompt_logprob(sampled.logprob, top_logprobs_from(result, index));
  if (job_.only_echoes() && row.length + 1 == prompt_length()) finish(FinishReason::length);
  return Outcome::nothing;
}

Outcome Sequence::recover(const SampleRow& row, Token code, bool drafted) {
  if (code != kNotANumber) return fail_at(row.length, code);
  remove_from_prefix_cache();
  const bool may_not_be_its_own = page_source_ == PageSource::borrowed || drafted;
  // `echo` computes its prompt itself, and is not retried.
  if (!may_not_be_its_own || row.length < prompt_length()) return fail_at(row.length, code);
  if (row.mode == SampleMode::score) unscored_.first = row.length - 1;
  page_source_ = PageSource::isolated;
  drop_rows_in_flight();
  preempt();
  return Outcome::requeue;
}

Outcome Sequence::fail_at(int position, Token code) {
  const std::string cause = code == kNothingAllowed
                                ? "the request's options allow no token"
                                : fmt::format("the model's logits are NaN or infinite{}",
                                              resources_.context.overflow_advice);
  fail({ErrorCode::numerical, fmt::format("at position {}, {}", position, cause)});
  return Outcome::failed;
}

void Sequence::prefetch_members() const {
  prefetch(channel_.get(), sizeof(Channel));
  __builtin_prefetch(output_.data() + output_.size());
  __builtin_prefetch(pages_.pages().data());
}

}  // namespace cria
