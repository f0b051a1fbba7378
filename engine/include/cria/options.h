#pragma once

#include <cstdint>
#include <functional>
#include <stop_token>
#include <string>
#include <string_view>

namespace cria {

struct EngineOptions {
  /// "cpu", "cuda", "cuda:N" or "auto": the first GPU, unless there is none, it is busy or it
  /// cannot run this build. A list, such as "cuda:0,1", splits the model over up to 8 equal GPUs.
  std::string device = "auto";
  /// The weights' type: "bf16", "f16" or "auto", which keeps a 16-bit file as it is and turns f32
  /// into f16 if every weight fits, else into bf16.
  std::string dtype = "auto";
  /// The most sequences that run at once; the others wait.
  int max_batch = 64;
  /// The most tokens in a prompt and its output together. 0 is the model's own limit, or with
  /// LongRoPE its original context. It shrinks to fit the cache.
  int max_context = 0;
  /// The size of the key-value cache that all sequences share. 0 is at most 65,536 tokens (or
  /// `max_context` if that is more) and at most half of the memory that the weights leave free.
  /// Layers with a sliding window free their old tokens, so such a model's context can be longer.
  int kv_tokens = 0;
  /// The most bytes of the device's memory to take, for weights, cache and working space together.
  /// It is checked before anything is loaded, and a default cache shrinks to fit. 0 is no limit.
  std::uint64_t memory_budget = 0;
  /// Keeps what requests have computed, for later ones that start with the same tokens.
  bool prefix_cache = true;
  /// The most tokens in one forward pass; longer prompts take several. 0 suits the device and
  /// its free memory.
  int max_step_tokens = 0;
  /// The most unfinished requests.
  int max_queue = 16384;
  /// Threads of the CPU back end, or those that read the weights for a GPU. 0 is one a core.
  int threads = 0;
  /// Makes a request's tokens and logprobs bit-identical on one device whatever else is running.
  /// Slows long prompts on a GPU.
  bool reproducible = false;

  // These three act only while the engine is being constructed, possibly on another thread than the
  // constructor's. An exception from a callback ends the construction.

  /// Receives one-line notices, such as which device "auto" chose.
  std::function<void(std::string_view)> on_log{};
  /// Told how many bytes of the weights are loaded, from 0 up to the total.
  std::function<void(std::uint64_t loaded, std::uint64_t total)> on_progress{};
  /// A stop request ends the load after the current matrix, with `ErrorCode::cancelled`.
  std::stop_token stop_token{};

  /// Speculative decoding: the folder or GGUF file of a small model with the same vocabulary, or
  /// "lookup" to copy from the context. It changes the speed and not the tokens. Empty is off.
  std::string draft{};
  /// Drafts this many tokens a step, up to 15. 0 adapts to the acceptance rate and the load.
  int draft_tokens = 0;
  /// On a GPU with `kv_tokens` 0, gives the cache this share of the memory that the model leaves
  /// free, however many tokens that is. 0 keeps the modest default.
  double cache_share = 0;
  /// "int8" or "int4" quantises an unquantised checkpoint while it loads. Empty leaves it as it is.
  std::string quantize{};
  /// What the CPU's matmuls read. "auto" rounds them for speed: to 8 bits for quantised weights,
  /// and to bf16 for bf16 weights where the CPU can multiply those. "f32" rounds nothing. A GPU
  /// takes only "auto".
  std::string activations = "auto";
  /// Jinja text in place of the checkpoint's chat template. Empty keeps that.
  std::string chat_template{};
  /// The cache's keys and values: "auto" is 16 bits, and "int8" takes 53% of the memory.
  std::string kv_dtype = "auto";
  /// Keeps the weights that do not fit the GPU, or `memory_budget`, in the host's memory. They are
  /// read over the bus, which is slow for a dense model. It changes nothing on the CPU.
  bool offload = false;
};

}  // namespace cria
