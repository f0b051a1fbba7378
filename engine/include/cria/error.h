#pragma once

#include <stdexcept>
#include <string>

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
  cancelled,   ///< The load was stopped through `EngineOptions::stop_token`.
  internal,
};

/// As JSON spells it.
CRIA_API const char* to_string(ErrorCode code);

/// Every failure that cria reports. `what()` is one line that names the cause.
class CRIA_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, const std::string& message) : std::runtime_error(message), code_(code) {}

  [[nodiscard]] ErrorCode code() const noexcept { return code_; }

 private:
  ErrorCode code_;
};

}  // namespace cria
