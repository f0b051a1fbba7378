#pragma once

#include <CLI/CLI.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <cstring>
#include <string>

#include "cria/options.h"
#include "engine/base/quote.h"
#include "tools/console/named_model.h"

namespace cria::console {

/// CLI11 alone reads 010 as octal, and an empty value, such as an unset shell variable, as none.
inline void check_numbers(CLI::App& command) {
  const auto decimal = [](std::string text) {
    const size_t start = text.starts_with('-') ? 1 : 0;
    if (text.size() == start || text.find_first_not_of("0123456789", start) != std::string::npos) {
      throw CLI::ValidationError("expected a whole number, got '" + text + "'");
    }
    return text.erase(start, std::min(text.find_first_not_of('0', start), text.size() - 1) - start);
  };
  const auto real = [](const std::string& text) -> std::string {
    return text.find_first_of("0123456789") == std::string::npos ? "expected a number" : "";
  };
  for (CLI::Option* option : command.get_options()) {
    if (option->get_type_name().starts_with("INT")) option->transform(decimal);
    if (option->get_type_name().starts_with("FLOAT")) option->check(real);
  }
}

/// Takes a size as messages give it, such as 3.19GiB. CLI11 alone takes only whole numbers.
inline std::string size_in_bytes(std::string text) {
  const CLI::AsSizeValue whole_size(/*kb_is_1000=*/true);
  double number = 1;
  if (text.find('.') != std::string::npos) {
    const char* unit =
        std::from_chars(text.data(), text.data() + text.size(), number, std::chars_format::fixed)
            .ptr;
    if (unit == text.data() || number < 0 || std::strpbrk(unit, ".0123456789") != nullptr) {
      throw CLI::ValidationError("expected a size such as 1.5GiB, got " + quote(text));
    }
    text = std::string("1") + unit;
  }
  if (const std::string problem = whole_size(text); !problem.empty()) {
    throw CLI::ValidationError(problem);
  }
  if (number == 1) return text;
  const double bytes = std::ceil(number * std::stod(text));
  if (bytes >= 0x1p64) throw CLI::ValidationError("the size is too large");
  return fmt::format("{:.0f}", bytes);
}

inline void add_revision_flag(CLI::App& command, NamedModel& model) {
  command
      .add_option_function<std::string>(
          "--revision", [&](const std::string& text) { model.revision = text; },
          "A Hub model's branch, tag or commit [main]")
      ->type_name("REVISION");
}

inline void add_model_flags(CLI::App& command, NamedModel& model, EngineOptions& options) {
  command
      .add_option("-m,--model", model.name,
                  "A checkpoint folder, a GGUF file, or a Hub name: OWNER/REPO[:Q4_K_M]")
      ->type_name("MODEL")
      ->capture_default_str();
  add_revision_flag(command, model);
  command
      .add_option("--device", options.device,
                  "auto, cpu, cuda, cuda:N, or GPUs that share the model: cuda:0,1")
      ->capture_default_str()
      ->check([](const std::string& name) -> std::string {
        const bool known =
            name == "auto" || name == "cpu" || name == "cuda" || name.starts_with("cuda:");
        return known ? "" : "expected auto, cpu, cuda, cuda:N or a list such as cuda:0,1";
      });
}

/// The engine flags that matter even with no requests to schedule.
inline void add_device_flags(CLI::App& command, EngineOptions& options) {
  const auto add = [&](const char* name, auto& value, const char* help) {
    return command.add_option(name, value, help)->capture_default_str()->group("Engine");
  };
  add("--dtype", options.dtype, "The weights' type: auto, bf16 or f16");
  add("--quantize", options.quantize, "Quantise the weights while they load: int8 or int4");
  add("--kv-dtype", options.kv_dtype, "The cache's type: auto (16 bits) or int8");
  add("--activations", options.activations, "What the CPU's matmuls read: auto (rounded) or f32");
  command
      .add_option("--memory-budget", options.memory_budget, "The most device memory, such as 8GiB")
      ->transform(size_in_bytes)
      ->type_name("SIZE")
      ->group("Engine");
  command
      .add_flag("--offload", options.offload, "Keep weights that do not fit the GPU in host memory")
      ->group("Engine");
  add("--threads", options.threads, "CPU threads; 0 is one a core")
      ->check(CLI::Range(0, 1024).description(""));
  command.add_flag("--reproducible", options.reproducible, "Make results independent of batching")
      ->group("Engine");
}

inline void add_engine_flags(CLI::App& command, EngineOptions& options) {
  add_device_flags(command, options);
  const auto add = [&](const char* name, auto& value, const char* help) {
    return command.add_option(name, value, help)->capture_default_str()->group("Engine");
  };
  add("--max-batch", options.max_batch, "The most sequences that run at once");
  add("--max-context", options.max_context,
      "The most tokens in a sequence; 0 is the model's usual limit");
  add("--kv-tokens", options.kv_tokens, "Tokens of cache; 0 is up to 64k and half the free memory");
  add("--cache-share", options.cache_share, "Or give the cache this share of a GPU's free memory");
  add("--max-step-tokens", options.max_step_tokens,
      "The most tokens in a pass; 0 suits the device");
  command
      .add_flag_callback(
          "--no-prefix-cache", [&] { options.prefix_cache = false; }, "Compute every prompt afresh")
      ->group("Engine");
  add("--draft", options.draft, "Speculate with a small model, or with 'lookup' in the context")
      ->type_name("MODEL|lookup");
  add("--draft-tokens", options.draft_tokens, "Tokens to draft a step; 0 adapts");
}

}  // namespace cria::console
