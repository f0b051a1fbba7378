#pragma once

#include <CLI/CLI.hpp>

#include <string>

#include "cria/options.h"

namespace cria::cli {

inline void add_model_flags(CLI::App& command, std::string& model, EngineOptions& options) {
  command.add_option("-m,--model", model, "A checkpoint folder or a Hugging Face name")
      ->capture_default_str();
  command.add_option("--device", options.device, "auto, cpu, cuda or cuda:N")
      ->capture_default_str();
}

inline void add_engine_flags(CLI::App& command, EngineOptions& options) {
  const auto add = [&](const char* name, auto& value, const char* help) {
    command.add_option(name, value, help)->capture_default_str()->group("Engine");
  };
  add("--dtype", options.dtype, "The weights' type: auto, bf16 or f16");
  add("--max-batch", options.max_batch, "The most sequences that run at once");
  add("--max-context", options.max_context,
      "The most tokens in a sequence; 0 is the model's limit");
  add("--kv-tokens", options.kv_tokens, "Tokens of cache; 0 is up to 64k and half the free memory");
  add("--max-step-tokens", options.max_step_tokens,
      "The most tokens in a pass; 0 suits the device");
  add("--threads", options.threads, "CPU threads; 0 is one a core");
  command.add_flag("--reproducible", options.reproducible, "Make results independent of batching")
      ->group("Engine");
}

}  // namespace cria::cli
