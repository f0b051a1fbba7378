#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "cria/request.h"

namespace cria {

/// The loaded model, and what the engine made of its options.
struct ModelInfo {
  std::string architecture;
  std::int64_t parameters = 0;
  int layers = 0;
  int vocab_size = 0;
  std::vector<Token> eos_tokens;
  std::string device;       ///< "cpu" or "cuda:N".
  std::string device_name;  ///< Such as "NVIDIA H100 80GB HBM3".
  std::string dtype;        ///< "bf16" or "f16".
  int max_context = 0;
  int kv_tokens = 0;
};

/// Totals since the engine was constructed, except for the last field.
struct Statistics {
  std::int64_t steps = 0;
  std::int64_t generated_tokens = 0;
  std::int64_t preemptions =
      0;  ///< Times that a sequence gave up its cache, to recompute it later.
  std::int64_t graph_launches = 0;
  std::int64_t bytes_to_host = 0;
  std::int64_t device_allocations = 0;
  std::int64_t kv_tokens_in_use = 0;  ///< In whole pages.
};

}  // namespace cria
