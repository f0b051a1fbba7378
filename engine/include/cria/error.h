#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "cria/export.h"

namespace cria {

/// The kind of a failure. Later releases may add kinds.
enum class ErrorCode {
  invalid_request,     ///< A request is malformed, out of range or too long for the context.
  invalid_option,      ///< An engine option is out of range.
  not_found,           ///< A folder, file or Hub repository does not exist.
  invalid_checkpoint,  ///< A checkpoint's file is damaged or contradicts another.
  unsupported,         ///< The checkpoint is sound, but needs something that cria lacks.
  out_of_memory,
  device,      ///< The device is absent or has failed.
  download,    ///< The Hub could not be reached, or refused.
  queue_full,  ///< Too many requests are waiting; try again later.
  numerical,   ///< The logits held NaN, or the options allowed no token.
  cancelled,   ///< A load was stopped, or vectors were asked of a cancelled request.
  internal,
};

/// As JSON spells it.
CRIA_API const char* to_string(ErrorCode code);

/// The two sizes behind the refusal of a prompt that is too long.
struct ContextOverflow {
  std::int64_t prompt_tokens = 0;
  std::int64_t max_context = 0;
};

/// Every failure that cria reports. `what()` is one line for people, whose wording may change; a
/// program decides by the other members.
class CRIA_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message, std::string_view parameter = {},
        std::optional<ContextOverflow> context_overflow = {})
      : std::runtime_error(message),
        code_(code),
        parameter_(parameter.empty() ? nullptr : std::make_shared<const std::string>(parameter)),
        context_overflow_(context_overflow) {}

  [[nodiscard]] ErrorCode code() const noexcept { return code_; }

  /// The request key or engine option at fault, as JSON spells it, such as `top_p` or
  /// `messages[2].role`. Empty if no single one is.
  [[nodiscard]] std::string_view parameter() const noexcept {
    return parameter_ ? std::string_view(*parameter_) : std::string_view();
  }

  /// Set if the request was refused because its prompt does not fit the context.
  [[nodiscard]] std::optional<ContextOverflow> context_overflow() const noexcept {
    return context_overflow_;
  }

 private:
  ErrorCode code_;
  std::shared_ptr<const std::string> parameter_;  // shared, so that copying an error cannot throw
  std::optional<ContextOverflow> context_overflow_;
};

}  // namespace cria
