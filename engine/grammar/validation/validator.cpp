#include "engine/grammar/validation/validator.h"

#include <vector>

#include "engine/grammar/validation/evaluation.h"

namespace cria::grammar {
namespace {

/// The levels of a value that are kept, since reading recurses. An evaluation gives up sooner.
constexpr size_t kKeptDepth = 1024;
static_assert(Evaluation::kMaxNesting < kKeptDepth);

JsonDocument read_part(std::string_view text) {
  return {text, ErrorCode::invalid_request, {}, JsonDocument::RepeatedKeys::refuse, kKeptDepth};
}

/// Cuts the text at every multiple of `kKeptDepth` levels and reads each part, so that all of it is
/// checked with a bounded stack. Returns the outermost part, with 0 in place of the others.
JsonDocument read_top_levels(std::string_view text) {
  std::vector<std::string> parts(1);  // those that have not ended, the outermost first
  size_t depth = 0;
  const auto is_at_cut = [&] { return depth > 0 && depth % kKeptDepth == 0; };
  bool is_in_string = false;
  bool is_escaped = false;
  for (const char byte : text) {
    if (!is_in_string && (byte == '[' || byte == '{')) {
      if (is_at_cut()) parts.emplace_back();
      ++depth;
    }
    parts.back() += byte;
    if (!is_in_string && (byte == ']' || byte == '}') && depth > 0) {
      --depth;
      if (is_at_cut()) {
        read_part(parts.back());
        parts.pop_back();
        parts.back() += " 0 ";
      }
    }
    if (byte == '"' && !is_escaped) is_in_string = !is_in_string;
    is_escaped = byte == '\\' && !is_escaped;
  }
  return read_part(parts.front());  // which is unfinished if other parts are left
}

}  // namespace

std::optional<bool> Validator::passes(std::string_view json, int64_t shares) const {
  try {
    const JsonDocument value = read_top_levels(json);
    const bool is_hurried = shares < Evaluation::kAllShares;
    return Evaluation({.trusts_masks = masks_enforce_patterns_ && !is_hurried, .shares = shares})
        .passes(document_->root(), value.root());
  } catch (const Error&) {
    return false;
  }
}

}  // namespace cria::grammar
