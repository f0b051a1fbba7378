#include "engine/runtime/device_setup.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <optional>
#include <utility>

#include "engine/backend/choose_dtype.h"
#include "engine/backend/fit_capacity.h"
#include "engine/base/quote.h"
#include "engine/base/readable.h"
#include "engine/checkpoint/source.h"
#include "engine/decoding/lookup_drafter.h"
#include "engine/decoding/model_drafter.h"
#include "engine/request/request_checks.h"
#include "engine/request/sampling_options.h"
#include "engine/runtime/model_info.h"

namespace cria {
namespace {

constexpr ErrorCode kBadOption = ErrorCode::invalid_option;

void check_options(const EngineOptions& options, const Model& model) {
  require_within("max_batch", options.max_batch, 1, 4096, kBadOption);
  require_within({"max_context", "max_context (for this model)"}, options.max_context, 0,
                 std::max(model.max_context, model.long_context), kBadOption);
  require_within("kv_tokens", options.kv_tokens, 0, kMaxKvTokens, kBadOption);
  require_within("cache_share", options.cache_share, 0, 0.99, kBadOption);
  require_within("max_step_tokens", options.max_step_tokens, 0, 32768, kBadOption);
  require_within("max_queue", options.max_queue, 1, 1 << 24, kBadOption);
  require_within("threads", options.threads, 0, 1024, kBadOption);
  require_within("draft_tokens", options.draft_tokens, 0, kMaxDraftTokens, kBadOption);
  if (options.kv_dtype != "auto" && options.kv_dtype != "int8") {
    throw Error(kBadOption, "kv_dtype must be auto or int8, got " + quote(options.kv_dtype),
                "kv_dtype");
  }
  if (options.activations != "auto" && options.activations != "f32") {
    throw Error(kBadOption, "activations must be auto or f32, got " + quote(options.activations),
                "activations");
  }
  if (options.activations == "f32" && options.device.starts_with("cuda")) {
    throw Error(kBadOption, "activations f32 is only for the CPU", "activations");
  }
  if (options.offload) require_device_to_offload(options.device);
  if (model.head.pools && !options.draft.empty()) {
    throw Error(kBadOption, "an embedding model generates nothing, so it takes no draft", "draft");
  }
  if (options.draft_tokens > 0 && options.draft.empty()) {
    throw Error(kBadOption, "draft_tokens needs a draft: a model, or lookup", "draft_tokens");
  }
}

/// The back end checks the whole need, but choosing the weights' type may read them all first.
void refuse_weights_over_budget(const EngineOptions& options, size_t bytes) {
  if (options.memory_budget == 0 || bytes <= options.memory_budget) return;
  throw Error(ErrorCode::out_of_memory,
              fmt::format("not enough memory: memory_budget is {}, and the weights alone take {}",
                          readable_bytes(options.memory_budget), readable_bytes(bytes)),
              "memory_budget");
}

/// For a model that is loaded after `earlier` bytes of the `total`.
LoadProgress watch_load(const EngineOptions& options, size_t earlier, size_t total) {
  return [&options, earlier, total](size_t loaded) {
    if (options.on_progress) options.on_progress(earlier + loaded, total);
    if (options.stop_token.stop_requested()) {
      throw Error(ErrorCode::cancelled, "the load was cancelled");
    }
  };
}

BackendOptions settings_for(const EngineOptions& options, const Checkpoint& checkpoint,
                            const tokenizer::Tokenizer& tokenizer, const LoadProgress& progress) {
  BackendOptions backend = backend_options(options, checkpoint.model);
  backend.token_limit = std::min(tokenizer.size(), backend.token_limit);
  backend.progress = progress;
  for (int token = 0; token < backend.token_limit; ++token) {
    if (!tokenizer.contains(token)) backend.missing_tokens.push_back(token);
  }
  return backend;
}

/// Special tokens may differ, as a chat model's do from its base model's. A GGUF also has some as
/// special that are text in the checkpoint that it came from.
void require_same_vocabulary(const tokenizer::Tokenizer& model, const tokenizer::Tokenizer& draft) {
  for (int token = 0; token < std::max(model.size(), draft.size()); ++token) {
    if (model.bytes(token) == draft.bytes(token)) continue;
    if (model.is_special(token) || draft.is_special(token)) continue;
    throw Error(kBadOption,
                fmt::format("it has another vocabulary: {} tokens to the model's {}, and the first "
                            "that differs is {}",
                            draft.size(), model.size(), token));
  }
}

std::optional<Checkpoint> open_draft(const EngineOptions& options,
                                     const tokenizer::Tokenizer& tokenizer) {
  if (options.draft.empty() || options.draft == "lookup") return std::nullopt;
  try {
    const std::unique_ptr<Source> source = open_source(options.draft);
    Checkpoint draft = read_checkpoint(*source, /*quantize=*/{}, options.max_context);
    if (draft.embedding) throw Error(kBadOption, "it is an embedding model");
    require_same_vocabulary(tokenizer, *source->text_model({}).tokenizer);
    return draft;
  } catch (const Error& error) {
    throw Error(error.code(), fmt::format("the draft model: {}", error.what()), "draft");
  }
}

std::vector<std::string> notices_of(const EngineOptions& options, const Model& model,
                                    const ModelInfo& info, const std::string& why_not_cuda) {
  std::vector<std::string> notices;
  if (options.device == "auto") {
    notices.push_back(fmt::format("using {} ({}){}{}", info.device, info.device_name,
                                  why_not_cuda.empty() ? "" : "; no GPU: ", why_not_cuda));
  }
  const int wanted = options.max_context > 0 ? options.max_context : model.max_context;
  if (info.max_context < wanted) {
    notices.push_back(
        fmt::format("the context is {} tokens, not {}, to fit the cache; see kv_tokens",
                    info.max_context, wanted));
  }
  if (info.offloaded_bytes > 0) {
    notices.push_back(fmt::format("{} of weights stay in the host's memory; the bus allows {}",
                                  readable_bytes(info.offloaded_bytes),
                                  readable_speed_limit(info.bus_tokens_per_second)));
  }
  if (options.max_context == 0 && model.long_context > model.max_context) {
    notices.push_back(
        fmt::format("this model's short RoPE factors hold for {} tokens; set max_context, up to "
                    "{}, for its long ones",
                    model.max_context, model.long_context));
  }
  return notices;
}

/// A quantised draft has no choice, so `dtype` is then for the model alone.
std::string_view dtype_for(const Checkpoint& placed, bool is_draft, const EngineOptions& options) {
  return is_draft && placed.model.quantised() ? "auto" : std::string_view(options.dtype);
}

/// Loads or plans one model. It sets the `dtype` of the settings.
using PlaceModel =
    std::function<BackendInfo(const std::string& device, const Checkpoint& checkpoint,
                              BackendOptions& settings, std::string& why_not_cuda)>;

/// Whether weights may have to make way: `offload` changes nothing for a model that fits as it is.
bool needs_offload(const Checkpoint& checkpoint, const tokenizer::Tokenizer& tokenizer,
                   EngineOptions options) {
  if (!options.offload || options.device == "cpu") return false;
  options.offload = false;
  try {
    const int context = plan_setup(checkpoint, tokenizer, options).info.max_context;
    return options.kv_tokens == 0 &&
           context < offload_context(checkpoint.model, options.max_context);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::out_of_memory) throw;
    return true;
  }
}

/// Checks the options, then calls `place` for the draft model, if there is one, and for the model.
DevicePlan place_models(const Checkpoint& checkpoint, const tokenizer::Tokenizer& tokenizer,
                        const EngineOptions& options, const PlaceModel& place) {
  check_options(options, checkpoint.model);
  check_defaults(checkpoint.generation.sampling);
  const std::optional<Checkpoint> draft = open_draft(options, tokenizer);
  const size_t draft_bytes = draft ? draft->model.weight_bytes() : 0;
  const size_t total_bytes = draft_bytes + checkpoint.model.weight_bytes();
  const bool offloads = needs_offload(checkpoint, tokenizer, options);
  const int devices = device_count(options.device);
  if (!offloads && devices == 1) refuse_weights_over_budget(options, total_bytes);

  const bool needs_cpu = options.device == "auto" && options.activations == "f32";
  const std::string device = needs_cpu ? "cpu" : options.device;
  std::string why_not_cuda;
  BackendInfo drafting;
  // The draft model comes first, since the model's cache may take most of what is left.
  if (draft) {
    BackendOptions settings =
        settings_for(options, *draft, tokenizer, watch_load(options, 0, total_bytes));
    settings.offload = false;
    if (offloads) {
      // A draft model is of use only on the card, and the model can make way for it.
      settings = with_offload_cache(draft->model, settings);
    } else {
      settings.reserved_bytes = checkpoint.model.weight_bytes() / devices;
    }
    settings.token_limit = std::min(settings.token_limit, checkpoint.model.vocab_size());
    drafting = place(first_device(device), *draft, settings, why_not_cuda);
  }

  BackendOptions settings =
      settings_for(options, checkpoint, tokenizer, watch_load(options, draft_bytes, total_bytes));
  settings.offload = offloads;
  const Capacity& taken = drafting.capacity;
  settings.draft_bytes = taken.weight_bytes + taken.cache_bytes() + taken.working_bytes;
  const BackendInfo info =
      place(draft && devices == 1 ? drafting.device : device, checkpoint, settings, why_not_cuda);
  DevicePlan plan;
  plan.info = describe_model(checkpoint, settings, info, taken);
  plan.notices = notices_of(options, checkpoint.model, plan.info, why_not_cuda);
  std::ranges::copy(drafting.notices, std::back_inserter(plan.notices));
  std::ranges::copy(info.notices, std::back_inserter(plan.notices));
  return plan;
}

}  // namespace

BackendOptions backend_options(const EngineOptions& options, const Model& model) {
  return {.eight_bit_cache = options.kv_dtype == "int8",
          .exact_activations = options.activations == "f32",
          .max_batch = options.max_batch,
          .max_context = std::min(options.max_context, model.max_context),
          .kv_tokens = options.kv_tokens,
          .memory_budget = options.memory_budget,
          .max_step_tokens = options.max_step_tokens,
          .threads = options.threads,
          .reproducible = options.reproducible,
          .cache_share = options.cache_share,
          .offload = options.offload,
          .token_limit = model.vocab_size()};
}

DeviceSetup set_up_device(const Checkpoint& checkpoint, const tokenizer::Tokenizer& tokenizer,
                          const EngineOptions& options) {
  DeviceSetup setup;
  std::unique_ptr<Backend> draft_backend;
  int draft_vocab_size = 0;
  double draft_share = 0;  // of the bytes that a step reads
  const auto load = [&](const std::string& device, const Checkpoint& placed,
                        BackendOptions& settings, std::string& why_not_cuda) {
    const bool is_draft = &placed != &checkpoint;
    settings.dtype =
        choose_dtype(placed.model, dtype_for(placed, is_draft, options), settings.progress);
    std::unique_ptr<Backend>& backend = is_draft ? draft_backend : setup.backend;
    backend = open_backend(device, placed, settings, why_not_cuda);
    if (is_draft) {
      draft_vocab_size = placed.model.vocab_size();
      draft_share = static_cast<double>(placed.model.active_bytes()) /
                    static_cast<double>(checkpoint.model.active_bytes());
    }
    return backend->info();
  };
  setup.plan = place_models(checkpoint, tokenizer, options, load);
  std::unique_ptr<Drafter> drafter;
  if (draft_backend) {
    drafter =
        make_model_drafter(std::move(draft_backend), draft_vocab_size,
                           draft_share / setup.backend->info().slowdown, options.prefix_cache);
  }
  if (options.draft == "lookup") drafter = make_lookup_drafter(options.max_batch);
  if (drafter) {
    setup.speculation = std::make_unique<Speculation>(std::move(drafter), options.draft_tokens,
                                                      setup.backend->info());
  }
  return setup;
}

DevicePlan plan_setup(const Checkpoint& checkpoint, const tokenizer::Tokenizer& tokenizer,
                      const EngineOptions& options, bool is_suggestion) {
  size_t draft_weight_bytes = 0;
  const auto plan = [&](const std::string& device, const Checkpoint& placed,
                        BackendOptions& settings, std::string& why_not_cuda) {
    settings.dtype = likely_dtype(placed.model, dtype_for(placed, &placed != &checkpoint, options));
    // On the CPU, all but the weights take memory only as they are used.
    settings.planned_bytes = device == "cpu" ? draft_weight_bytes : settings.draft_bytes;
    settings.is_suggestion = is_suggestion;
    BackendInfo info = plan_backend(device, placed, settings, why_not_cuda);
    draft_weight_bytes = info.capacity.weight_bytes;
    return info;
  };
  return place_models(checkpoint, tokenizer, options, plan);
}

}  // namespace cria
