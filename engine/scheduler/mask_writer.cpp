#include "engine/scheduler/mask_writer.h"

#include <algorithm>
#include <system_error>
#include <utility>

#include "engine/base/errors.h"

namespace cria {
namespace {

/// Each constraint writes one mask, and one more for each guess. False if time ran out.
bool write_each(std::span<Constraint* const> constraints, std::span<const Token> guesses,
                std::span<uint32_t> masks, size_t words, ThreadClock::time_point deadline) {
  const size_t size = (guesses.size() + 1) * words;
  for (size_t index = 0; Constraint* constraint : constraints) {
    if (!constraint->write_masks(guesses, masks.subspan(index++ * size, size), deadline))
      return false;
  }
  return true;
}

}  // namespace

MaskWriter::MaskWriter(int vocab_size, Settings settings)
    : words_(mask_words(vocab_size)),
      settings_(std::move(settings)),
      worker_(settings_.on_written) {}

bool MaskWriter::write(Batch& batch) {
  const auto step_end = ThreadClock::now() + settings_.step_time;
  batch.step.masks.resize(batch.step.mask_count * words_);
  bool is_sound = true;
  for (Batch::Owner& owner : batch.owners) {
    if (owner.first_mask == kNone || !owner.still_counts()) continue;
    try {
      if (fill(owner.sequence, std::span(batch.step.masks).subspan(owner.first_mask * words_),
               step_end))
        continue;
      // The rows before these score the prompt, and still count.
      while (owner.end_row > owner.first_row && batch.step.rows[owner.end_row - 1].mask != kNone)
        --owner.end_row;
      owner.sequence->take_back_choosing();
    } catch (const std::exception&) {
      owner.sequence->channel().fail(current_error());
      is_sound = false;
    }
  }
  return is_sound;
}

/// Writes a sequence's masks at the start of `masks`. If it cannot now, the sequence is set aside.
bool MaskWriter::fill(const SequencePtr& sequence, std::span<uint32_t> masks,
                      ThreadClock::time_point step_end) {
  if (const auto found = aside_.find(sequence.get()); found != aside_.end()) {
    const std::optional<Written> written = std::exchange(found->second.written, std::nullopt);
    if (!written) return false;
    std::ranges::copy(written->masks, masks.begin());
    if (!written->was_slow) aside_.erase(found);
    return true;
  }
  sequence->list_constraints(constraints_);
  const auto deadline = std::max(step_end, ThreadClock::now() + settings_.sequence_time);
  if (write_each(constraints_, sequence->guesses(), masks, words_, deadline)) return true;
  aside_[sequence.get()].sequence = sequence;
  return false;
}

bool MaskWriter::tend() {
  bool is_sound = true;
  for (auto& [sequence, aside] : aside_) {
    if (!aside.coming.valid() || !is_ready(aside.coming)) continue;
    being_written_.erase(&sequence->channel());
    try {
      aside.written = aside.coming.get();
    } catch (const std::exception&) {
      sequence->channel().fail(current_error());
      is_sound = false;
    }
  }
  std::erase_if(aside_, [](const auto& entry) {
    return entry.first->finished() && !entry.second.coming.valid();
  });
  for (auto& [sequence, aside] : aside_) {
    if (aside.written || sequence->awaits_token() || sequence->channel().abandoned()) continue;
    if (being_written_.contains(&sequence->channel())) continue;
    try {
      start_writing(aside);
    } catch (const std::system_error&) {  // With no thread to be had, only this request fails.
      sequence->channel().fail(current_error());
      is_sound = false;
    }
  }
  return is_sound;
}

void MaskWriter::start_writing(Aside& aside) {
  aside.sequence->list_constraints(constraints_);
  aside.coming = worker_.post([this, constraints = constraints_] {
    Written written{.masks = std::vector<uint32_t>(constraints.size() * words_)};
    const auto start = ThreadClock::now();
    write_each(constraints, {}, written.masks, words_, ThreadClock::time_point::max());
    written.was_slow = ThreadClock::now() - start > settings_.slow_time;
    return written;
  });
  being_written_.insert(&aside.sequence->channel());
}

bool MaskWriter::lacks_masks(const Sequence& sequence) const {
  const auto found = aside_.find(&sequence);
  return found != aside_.end() && !found->second.written;
}

}  // namespace cria
