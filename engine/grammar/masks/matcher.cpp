#include <algorithm>

#include "engine/grammar/masks/matcher_state.h"
#include "engine/grammar/masks/xgrammar_internals.h"
#include "engine/grammar/parsed_grammar.h"

namespace xgrammar {

// NOLINTBEGIN(readability-identifier-naming): with XGRAMMAR_LOG_CUSTOMIZE, these replace printing.
void LogFatalImpl(const std::string&, int, const std::string& message) {
  throw cria::Error(cria::ErrorCode::internal,
                    "XGrammar: " + message.substr(0, message.find('\n')));
}

void LogMessageImpl(const std::string&, int, int, const std::string&) {}
// NOLINTEND(readability-identifier-naming)

}  // namespace xgrammar

namespace cria::grammar {
namespace {

// Whether a grammar is ambiguous cannot be decided beforehand. If it is, matching slows down as the
// output grows, and the whole batch waits. So each mask has an allowance of time.
constexpr std::chrono::milliseconds kTimePerMask{50};
constexpr std::chrono::milliseconds kMaxOvertime{250};

}  // namespace

template <class Work>
void Matcher::State::timed(const Work& work) {
  const auto start = thread_time();
  const auto check = [&] {
    if (overtime + (thread_time() - start) <= kTimePerMask + kMaxOvertime) return;
    refuse_key(key, fmt::format("it is too ambiguous: matching takes over {} ms a token",
                                kTimePerMask.count()));
  };
  set_periodic_check(matcher, check);  // it outlives `start`, but only `work` calls it
  work();
  check();
  overtime += thread_time() - start;
}

Matcher::Matcher(std::unique_ptr<State> state) : state_(std::move(state)) {}
Matcher::Matcher(const Matcher& other) : state_(std::make_unique<State>(*other.state_)) {
  state_->matcher = state_->matcher.Fork();
}
Matcher::Matcher(Matcher&& other) noexcept = default;
Matcher::~Matcher() = default;

Matcher& Matcher::operator=(Matcher other) noexcept {
  state_ = std::move(other.state_);
  return *this;
}

bool Matcher::accept(Token token) {
  if (token >= state_->vocab_size) return false;
  bool is_accepted = false;
  state_->timed([&] { is_accepted = state_->matcher.AcceptToken(token); });
  return is_accepted;
}

void Matcher::rollback(int tokens) { state_->matcher.Rollback(tokens); }

bool Matcher::is_complete(std::string_view more) {
  bool ends = false;
  state_->timed([&] { ends = state_->matcher.AcceptString(std::string(more) + kEndMark); });
  if (ends) state_->matcher.Rollback(1);
  return ends;
}

void Matcher::fill_mask(std::span<uint32_t> mask) {
  int64_t words = std::ssize(state_->full_mask);
  DLTensor tensor{.data = state_->full_mask.data(),
                  .device = {kDLCPU, 0},
                  .ndim = 1,
                  .dtype = xgrammar::GetBitmaskDLType(),
                  .shape = &words};
  state_->timed([&] { state_->matcher.FillNextTokenBitmask(&tensor); });
  std::copy_n(state_->full_mask.begin(), mask.size(), mask.begin());
  if (const int used = state_->vocab_size % 32; used != 0) mask.back() &= (1U << used) - 1;

  state_->overtime = std::max(state_->overtime - kTimePerMask, {});
}

bool Matcher::is_slow() const { return state_->overtime > kTimePerMask; }

}  // namespace cria::grammar
