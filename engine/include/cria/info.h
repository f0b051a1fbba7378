#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cria/error.h"
#include "cria/request.h"

namespace cria {

/// What an embedding model does unless a request says otherwise.
struct EmbeddingInfo {
  int dimensions = 0;
  std::string pooling{};  ///< "last" (token) or "mean".
  bool normalize = false;
  std::map<std::string, std::string> prompts{};  ///< By name.
  std::optional<std::string> default_prompt_name{};
};

/// The loaded model, and what the engine made of its options.
struct ModelInfo {
  std::string architecture{};
  std::int64_t parameters = 0;
  int layers = 0;
  int vocab_size = 0;
  std::vector<Token> eos_tokens{};
  std::string device{};  ///< "cpu", "cuda:N" or a list. With one, bytes are the most on any GPU.
  std::string device_name{};  ///< Such as "NVIDIA H100 80GB HBM3".
  std::string dtype{};        ///< "bf16" or "f16".
  int max_context = 0;
  int kv_tokens = 0;
  // The device's memory, with a draft model's. On the CPU, the last two are taken only as they are
  // used.
  std::uint64_t weight_bytes = 0;
  std::uint64_t cache_bytes = 0;
  std::uint64_t working_bytes = 0;
  /// The defaults that the checkpoint states. The other fields are unset.
  SamplingOptions sampling{};
  bool has_max_tokens = false;  ///< Whether the checkpoint has a default for `max_tokens`.
  std::string file_format{};    ///< "safetensors" or "gguf".
  /// How the matrices are held, such as "BF16", or "Q4_K" and "Q6_K": first the format that has the
  /// most weights.
  std::vector<std::string> weight_formats{};
  std::uint64_t cache_bytes_per_token = 0;  ///< Its keys and values, in all layers.
  /// Set for an embedding model, which serves `Engine::embed` and does not generate.
  std::optional<EmbeddingInfo> embedding{};
  std::string kv_dtype{};  ///< "int8", or "auto" for 16 bits.
  // Only a loaded engine sets these.
  bool has_reasoning = false;  ///< Whether its chat template shows that it thinks first.
  bool has_suffix = false;     ///< Whether it takes `Request::suffix`.
  // With `EngineOptions::offload`: the weights in the host's memory, which `weight_bytes` leaves
  // out, and the most tokens a second that the bus then allows one sequence. Both are 0 if all fit.
  std::uint64_t offloaded_bytes = 0;
  double bus_tokens_per_second = 0;
};

/// Whether the engine can serve requests.
struct Status {
  /// What stopped the engine for good, such as a lost device. Every request then fails with it.
  std::optional<Error> error{};
  /// Requests that have been taken and have not ended. At `max_queue`, `submit` refuses more.
  int unfinished_requests = 0;

  [[nodiscard]] bool ok() const { return !error; }
};

struct Statistics {
  // Now. A request has a sequence for each of its choices.
  std::int64_t running_sequences = 0;
  std::int64_t waiting_sequences = 0;
  /// In whole pages; what is only kept for reuse is not counted.
  std::int64_t kv_tokens_in_use = 0;

  // Totals since the engine was constructed.
  std::int64_t prompt_tokens = 0;
  std::int64_t cached_tokens = 0;  ///< Of those, the ones that did not have to be computed.
  std::int64_t generated_tokens = 0;
  /// Times that a sequence gave up its cache, to recompute it later.
  std::int64_t preemptions = 0;
  std::int64_t steps = 0;
  double step_seconds = 0;

  // The same for the steps in which every sequence had one token.
  std::int64_t decode_steps = 0;
  std::int64_t decode_tokens = 0;
  double decode_seconds = 0;

  // 0 on the CPU.
  std::int64_t graph_launches = 0;
  std::int64_t bytes_to_host = 0;
  std::int64_t device_allocations = 0;

  // Totals of speculative decoding. Their ratio is the acceptance rate.
  std::int64_t drafted_tokens = 0;
  std::int64_t accepted_tokens = 0;
};

}  // namespace cria
