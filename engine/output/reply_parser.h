#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "engine/grammar/frame.h"
#include "engine/output/call_reader.h"

namespace cria {

/// What some bytes of a reply turn out to be. The texts are marked.
struct ReplyParts {
  std::string reasoning;
  std::string text;
  std::vector<WrittenCall> calls;
  std::string bound;  ///< What the reply's grammar has to match.
};

/// Splits the marked bytes of one output into reasoning, text and calls, however they are cut. It
/// holds back what may still become a marker, and drops the white space around markers.
class ReplyParser {
 public:
  enum class Phase {
    opening,  ///< Reasoning may yet be opened.
    reasoning,
    gap,   ///< After reasoning, where a grammar has the template's white space.
    text,  ///< A call may yet be opened, or the text has had only white space.
    calls,
    settled,  ///< All the rest is text.
  };

  /// `frame` must outlive the parser.
  explicit ReplyParser(const grammar::Frame& frame);

  /// Both append to `parts`. A call that is not complete by the finish is dropped.
  void push(std::string_view bytes, ReplyParts& parts);
  void finish(ReplyParts& parts);

  [[nodiscard]] Phase phase() const { return phase_; }
  [[nodiscard]] bool binds_next_byte() const {
    return phase_ == Phase::calls || (frame_->is_bound && phase_ != Phase::reasoning);
  }
  /// What it has read of a marker.
  [[nodiscard]] const std::string& held() const { return held_; }
  [[nodiscard]] bool has_opened_a_call() const { return calls_.has_value(); }
  [[nodiscard]] bool is_broken() const { return calls_ && calls_->is_broken(); }

 private:
  void take(char byte, ReplyParts& parts);
  void take_opening(char byte, ReplyParts& parts);
  void take_reasoning(char byte, ReplyParts& parts);
  void take_text(char byte, ReplyParts& parts);
  void start_text(ReplyParts& parts);
  /// Moves the first held byte to `part`, unless it is white space, which waits for what follows.
  void release(std::string& part);
  [[nodiscard]] bool may_become_a_trigger() const;

  const grammar::Frame* frame_;
  Phase phase_ = Phase::text;
  bool trims_start_ = false;  // of the present part, which has nothing yet
  bool has_text_ = false;
  std::string held_;
  std::string space_;  // before `held_`
  std::optional<CallReader> calls_;
};

}  // namespace cria
