#include "engine/runtime/memory_advice.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "engine/runtime/device_setup.h"

namespace cria {
namespace {

class Adviser {
 public:
  Adviser(Source& source, const tokenizer::Tokenizer& tokenizer, const EngineOptions& options,
          std::string_view cache_option)
      : source_(source), tokenizer_(tokenizer), given_(options), cache_option_(cache_option) {}

  std::string advice() {
    // Then the plan was sound, and it was an allocation that failed.
    if (plan(given_)) return "";
    for (const auto change : {smaller_cache, smaller_steps, no_draft}) {
      offer(changed(given_, change));
    }
    offer_quantised(given_);
    if (remedies_.empty()) {
      const EngineOptions leanest =
          changed(changed(changed(given_, smaller_cache), smaller_steps), no_draft);
      if (!offer(leanest)) offer_quantised(leanest);
    }
    offer(changed(given_, no_budget));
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
  static void smaller_steps(EngineOptions& options) {
    options.max_step_tokens = 0;
    options.max_batch = std::min(options.max_batch, EngineOptions().max_batch);
  }
  static void no_draft(EngineOptions& options) {
    options.draft.clear();
    options.draft_tokens = 0;
  }
  static void no_budget(EngineOptions& options) { options.memory_budget = 0; }

  static EngineOptions changed(EngineOptions options, Change change) {
    change(options);
    return options;
  }

  /// Nothing if it does not fit, or is refused, as quantising a quantised model is.
  std::optional<ModelInfo> plan(const EngineOptions& options) try {
    if (!checkpoints_.contains(options.quantize)) {
      checkpoints_.emplace(options.quantize, read_checkpoint(source_, options.quantize));
    }
    return plan_setup(checkpoints_.at(options.quantize), tokenizer_, options).info;
  } catch (const Error&) {
    return std::nullopt;
  }

  /// The mildest that is enough.
  void offer_quantised(EngineOptions options) {
    for (const char* format : {"int8", "int4"}) {
      options.quantize = format;
      if (format != given_.quantize && offer(options)) return;
    }
  }

  /// Adds `options` to the remedies if they fit.
  bool offer(const EngineOptions& options) {
    const std::optional<ModelInfo> info = plan(options);
    if (!info) return false;
    std::vector<std::string> changes;
    const auto note = [&](auto EngineOptions::* field, const std::string& words) {
      if (options.*field != given_.*field) changes.push_back(words);
    };
    note(&EngineOptions::quantize, "quantize " + options.quantize);
    note(&EngineOptions::kv_tokens, fmt::format("{} {}", cache_option_, info->kv_tokens));
    note(&EngineOptions::max_batch, fmt::format("max_batch {}", options.max_batch));
    note(&EngineOptions::max_step_tokens, "the default max_step_tokens");
    note(&EngineOptions::draft, "no draft");
    note(&EngineOptions::memory_budget, "a larger memory_budget");
    note(&EngineOptions::device, "device cpu");
    remedies_.push_back(fmt::format("{}", fmt::join(changes, " and ")));
    return true;
  }

  Source& source_;
  const tokenizer::Tokenizer& tokenizer_;
  const EngineOptions& given_;
  std::string_view cache_option_;
  std::map<std::string, Checkpoint> checkpoints_;  // by `quantize`
  std::vector<std::string> remedies_;
};

}  // namespace

Error with_advice(const Error& error, Source& source, const tokenizer::Tokenizer& tokenizer,
                  const EngineOptions& options, std::string_view cache_option) {
  return {error.code(), error.what() + Adviser(source, tokenizer, options, cache_option).advice(),
          error.parameter()};
}

}  // namespace cria
