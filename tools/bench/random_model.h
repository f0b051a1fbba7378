#pragma once

#include <memory>
#include <string_view>

#include "engine/checkpoint/checkpoint.h"
#include "tokenizer/tokenizer.h"

namespace cria::bench {

/// "smollm2-135m", "llama-3.2-1b" or "llama-3.1-8b".
ModelConfig named_shape(std::string_view name);

/// Random bf16 weights, which cost a device exactly what real ones do. They overlap in
/// memory, since a back end copies them.
Checkpoint random_checkpoint(const ModelConfig& config);

/// For comparing results, on small shapes: weights large enough that attention and the logits are
/// far from flat, and gains and biases that all differ.
Checkpoint lively_checkpoint(const ModelConfig& config);

/// Has every id below `size`, each a short word.
std::shared_ptr<const tokenizer::Tokenizer> placeholder_tokenizer(int size);

}  // namespace cria::bench
