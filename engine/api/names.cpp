#include "cria/explanation.h"
#include "cria/result.h"

namespace cria {

const char* to_string(FinishReason reason) {
  if (reason == FinishReason::stop) return "stop";
  if (reason == FinishReason::tool_calls) return "tool_calls";
  if (reason == FinishReason::invalid) return "invalid";
  return reason == FinishReason::length ? "length" : "cancelled";
}

const char* to_string(Filter filter) {
  if (filter == Filter::ban) return "ban";
  if (filter == Filter::greedy) return "greedy";
  if (filter == Filter::top_k) return "top_k";
  return filter == Filter::top_p ? "top_p" : "min_p";
}

}  // namespace cria
