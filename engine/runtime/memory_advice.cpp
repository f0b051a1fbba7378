#include "engine/runtime/memory_advice.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/base/readable.h"
#include "engine/runtime/device_setup.h"

namespace cria {
namespace {

constexpr int kAmpleContext = 4096;
constexpr uint64_t kMebibyte = 1 << 20;

/// As the flag takes it, and never rounded down.
std::string budget_to_type(uint64_t bytes) {
  const uint64_t mebibytes = bytes / kMebibyte;
  if (mebibytes < 1024) return fmt::format("{}MiB", mebibytes);
  const uint64_t hundredths = (mebibytes * 100 + 1023) / 1024;
  return fmt::format("{}.{:02}GiB", hundredths / 100, hundredths % 100);
}

class Adviser {
 public:
  Adviser(Source& source, const tokenizer::Tokenizer& tokenizer, const EngineOptions& options)
      : source_(source), tokenizer_(tokenizer), given_(options) {}

  std::string advice() {
    // Then the plan was sound, and it was an allocation that failed.
    if (plan_with_context(given_)) return "";
    for (const auto change : {smaller_cache, eight_bit_cache, smaller_steps, no_draft}) {
      offer(changed(given_, change));
    }
    offer(with_possible_context(given_));
    offer_quantised(given_);
    if (remedies_.empty()) {
      const EngineOptions leanest =
          changed(changed(changed(given_, smaller_cache), smaller_steps), no_draft);
      if (!offer(with_possible_context(leanest))) offer_quantised(leanest, /*may_shorten=*/true);
    }
    offer_budget();
    offer_more_gpus();
    offer(changed(given_, [](EngineOptions& options) { options.offload = true; }));
    offer(changed(given_, [](EngineOptions& options) { options.device = "cpu"; }));
    if (remedies_.empty()) return "; choose a smaller model, or a file with fewer bits a weight";
    const bool is_quantised_file =
        checkpoints_.contains("") && checkpoints_.at("").model.quantised();
    return fmt::format("{}; it would fit with {}",
                       is_quantised_file ? "; a file with fewer bits a weight needs less" : "",
                       fmt::join(remedies_, ", or with "));
  }

 private:
  using Change = void (*)(EngineOptions&);

  static void smaller_cache(EngineOptions& options) { options.kv_tokens = 0; }
  static void eight_bit_cache(EngineOptions& options) { options.kv_dtype = "int8"; }
  static void smaller_steps(EngineOptions& options) {
    options.max_step_tokens = 0;
    options.max_batch = std::min(options.max_batch, EngineOptions().max_batch);
  }
  static void no_draft(EngineOptions& options) {
    options.draft.clear();
    options.draft_tokens = 0;
  }

  static EngineOptions changed(EngineOptions options, Change change) {
    change(options);
    return options;
  }

  /// Nothing if it does not fit, or is refused, as quantising a quantised model is.
  std::optional<ModelInfo> plan(const EngineOptions& options) try {
    if (!checkpoints_.contains(options.quantize)) {
      checkpoints_.emplace(options.quantize,
                           read_checkpoint(source_, options.quantize, given_.max_context));
    }
    return plan_setup(checkpoints_.at(options.quantize), tokenizer_, options,
                      /*is_suggestion=*/options.device != given_.device)
        .info;
  } catch (const Error&) {
    return std::nullopt;
  }

  std::optional<ModelInfo> plan_with_context(const EngineOptions& options) {
    std::optional<ModelInfo> info = plan(options);
    return info && info->max_context >= options.max_context ? info : std::nullopt;
  }

  /// Cuts a stated context to what there is room for.
  EngineOptions with_possible_context(EngineOptions options) {
    if (const std::optional<ModelInfo> info = plan(options)) {
      options.max_context = std::min(options.max_context, info->max_context);
    }
    return options;
  }

  /// The context that was stated, or else one that is long enough for most chats.
  [[nodiscard]] int wanted_context() const {
    if (given_.max_context > 0) return given_.max_context;
    return std::min(kAmpleContext, checkpoints_.begin()->second.model.max_context);
  }

  /// The milder first, and the other too unless that leaves enough context.
  void offer_quantised(EngineOptions options, bool may_shorten = false) {
    for (const char* format : {"int8", "int4"}) {
      if (format == given_.quantize) continue;
      options.quantize = format;
      const auto info = offer(may_shorten ? with_possible_context(options) : options);
      if (info && info->max_context >= wanted_context()) return;
    }
  }

  /// About the least that is enough.
  void offer_budget() {
    if (given_.memory_budget == 0) return;
    EngineOptions options = given_;
    // With offload any budget will do that holds the cache and the working space.
    for (int tries = 0; given_.offload && tries < 12; ++tries) {
      options.memory_budget = (2 * options.memory_budget / kMebibyte + 1) * kMebibyte;
      if (offer(options)) return;
    }
    options.memory_budget = 0;
    const std::optional<ModelInfo> unlimited = plan_with_context(options);
    if (!unlimited) return;
    // A default cache for one sequence is just what its context takes, windows allowed for.
    EngineOptions alone = options;
    alone.max_batch = 1;
    alone.max_context = std::min(wanted_context(), unlimited->max_context);
    const uint64_t model_bytes = unlimited->weight_bytes + unlimited->working_bytes;
    const uint64_t cache_bytes = plan(alone).value_or(*unlimited).cache_bytes;
    // The first try is enough, unless a draft model's cache takes some of it.
    for (uint64_t room = cache_bytes; room <= 4 * cache_bytes; room *= 2) {
      options.memory_budget = ((model_bytes + room) / kMebibyte + 1) * kMebibyte;
      if (offer(options)) return;
    }
  }

  /// The fewest that are enough, or else all of them with fewer bits.
  void offer_more_gpus() {
    EngineOptions options = given_;
    options.offload = false;
    for (const std::string& list : with_more_gpus(given_.device)) {
      options.device = list;
      if (offer(options)) return;
    }
    if (options.device != given_.device) offer_quantised(options);
  }

  /// Adds `options` to the remedies if they fit.
  std::optional<ModelInfo> offer(const EngineOptions& options) {
    std::optional<ModelInfo> info = plan_with_context(options);
    if (!info) return std::nullopt;
    std::vector<std::string> changes;
    const auto note = [&](auto EngineOptions::* field, const std::string& words) {
      if (options.*field != given_.*field) changes.push_back(words);
    };
    note(&EngineOptions::quantize, "quantize " + options.quantize);
    note(&EngineOptions::kv_tokens, "the default kv_tokens");
    note(&EngineOptions::kv_dtype, "kv_dtype int8");
    note(&EngineOptions::max_context, fmt::format("max_context {}", options.max_context));
    note(&EngineOptions::max_batch, fmt::format("max_batch {}", options.max_batch));
    note(&EngineOptions::max_step_tokens, "the default max_step_tokens");
    note(&EngineOptions::draft, "no draft");
    note(&EngineOptions::memory_budget, "memory_budget " + budget_to_type(options.memory_budget));
    note(&EngineOptions::offload,
         info->offloaded_bytes > 0
             ? "offload, at " + readable_speed_limit(info->bus_tokens_per_second)
             : "offload");
    note(&EngineOptions::device, "device " + options.device);
    const bool is_short =
        options.max_context == 0 && options.kv_tokens == 0 && info->max_context < wanted_context();
    remedies_.push_back(
        fmt::format("{}{}", fmt::join(changes, " and "),
                    is_short ? fmt::format(" (for a context of {})", info->max_context) : ""));
    return info;
  }

  Source& source_;
  const tokenizer::Tokenizer& tokenizer_;
  const EngineOptions& given_;
  std::map<std::string, Checkpoint> checkpoints_;  // by `quantize`
  std::vector<std::string> remedies_;
};

}  // namespace

Error with_advice(const Error& error, Source& source, const tokenizer::Tokenizer& tokenizer,
                  const EngineOptions& options) {
  return {error.code(), error.what() + Adviser(source, tokenizer, options).advice(),
          error.parameter()};
}

}  // namespace cria
