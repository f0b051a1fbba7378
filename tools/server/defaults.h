#pragma once

#include "cria/info.h"
#include "cria/request.h"

/// What each API takes for an option that neither the request nor the checkpoint sets.
namespace cria::server {

/// The default of `repeat_last_n`, in Ollama and llama.cpp.
inline constexpr int kRepeatLastN = 64;

void apply_ollama_defaults(Request& request, const ModelInfo& model);
void apply_openai_defaults(Request& request, const ModelInfo& model);
/// For /v1/completions alone.
void apply_completion_length(Request& request, const ModelInfo& model);

}  // namespace cria::server
