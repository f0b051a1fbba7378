#include "cria/error.h"
#include "cria/result.h"

namespace cria {

const char* to_string(FinishReason reason) {
  if (reason == FinishReason::stop) return "stop";
  if (reason == FinishReason::tool_calls) return "tool_calls";
  if (reason == FinishReason::invalid) return "invalid";
  return reason == FinishReason::length ? "length" : "cancelled";
}

const char* to_string(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_request:
      return "invalid_request";
    case ErrorCode::invalid_option:
      return "invalid_option";
    case ErrorCode::not_found:
      return "not_found";
    case ErrorCode::invalid_checkpoint:
      return "invalid_checkpoint";
    case ErrorCode::unsupported:
      return "unsupported";
    case ErrorCode::out_of_memory:
      return "out_of_memory";
    case ErrorCode::device:
      return "device";
    case ErrorCode::download:
      return "download";
    case ErrorCode::queue_full:
      return "queue_full";
    case ErrorCode::numerical:
      return "numerical";
    case ErrorCode::cancelled:
      return "cancelled";
    case ErrorCode::internal:
      break;
  }
  return "internal";
}

}  // namespace cria
