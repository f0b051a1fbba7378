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
// output grows. So each mask has an allowance of time.
constexpr std::chrono::milliseconds kTimePerMask{50 * kSlowdown};
constexpr std::chrono::milliseconds kMaxOvertime{250 * kSlowdown};

}  // namespace

template <class Work>
void Matcher::State::timed(const Work& work) {
  const auto start = ThreadClock::now();
  const auto check_at = [&](ThreadClock::time_point now) {
    if (overtime + (now - start) > kTimePerMask + kMaxOvertime) {
      refuse_key(key, fmt::format("it is too ambiguous: matching takes over {} ms a token",
                                  kTimePerMask.count()));
    }
    if (now >= deadline) throw OutOfTime();
  };
  const auto check = [&] { check_at(ThreadClock::now()); };
  check_at(start);
  run_interruptibly(matcher, std::cref(work), std::cref(check));
  overtime += ThreadClock::now() - start;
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

bool Matcher::accept(std::string_view bytes) {
  if (bytes.empty() || bytes.find(kEndMark) != std::string_view::npos) return false;
  bool is_accepted = false;
  state_->timed([&] { is_accepted = state_->matcher.AcceptString(std::string(bytes)); });
  return is_accepted;
}

void Matcher::rollback(int calls) { state_->matcher.Rollback(calls); }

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

void Matcher::set_deadline(ThreadClock::time_point deadline) { state_->deadline = deadline; }
size_t Matcher::compiled_bytes() const { return state_->compiled_bytes; }

}  // namespace cria::grammar
