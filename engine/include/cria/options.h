#pragma once

#include <functional>
#include <string>
#include <string_view>

namespace cria {

struct EngineOptions {
  /// "auto" (the first GPU if there is one, else the CPU), "cpu", "cuda" or "cuda:N".
  std::string device = "auto";
  /// The weights' type: "bf16", "f16" or "auto", which keeps a 16-bit file as it is and turns f32
  /// into f16 if every weight fits, else into bf16.
  std::string dtype = "auto";
  /// The most sequences that run at once; the others wait.
  int max_batch = 64;
  /// The most tokens in a prompt and its output together. 0 is the model's own limit. It shrinks
  /// to fit the cache.
  int max_context = 0;
  /// The size of the key-value cache that all sequences share. 0 is at most 65,536 tokens (or
  /// `max_context` if that is more) and at most half of the memory that the weights leave free.
  int kv_tokens = 0;
  /// The most tokens in one forward pass; longer prompts take several. 0 suits the device.
  int max_step_tokens = 0;
  /// The most unfinished requests.
  int max_queue = 4096;
  /// Threads of the CPU back end. 0 is one for each core that the process may use.
  int threads = 0;
  /// Makes a request's tokens and logprobs bit-identical on one device whatever else is running.
  /// Slows long prompts on a GPU.
  bool reproducible = false;
  /// Receives one-line notices while the engine is constructed, on the constructing thread.
  std::function<void(std::string_view)> on_log;
};

}  // namespace cria
