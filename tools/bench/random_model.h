#pragma once

#include <memory>
#include <string_view>

#include "tokenizer/tokenizer.h"
#include "tools/bench/model_shape.h"

namespace cria::bench {

/// Random bf16 weights, which cost a device exactly what real ones do. They overlap in
/// memory, since a back end copies them.
Checkpoint random_checkpoint(const ModelShape& shape);

/// The same, quantised as `recipes_for` says.
Checkpoint random_checkpoint(const ModelShape& shape, std::string_view format);

/// For comparing results, on small shapes: weights large enough that attention and the logits are
/// far from flat, and gains and biases that all differ.
Checkpoint lively_checkpoint(const ModelShape& shape);

/// Has every id below `size`, each a short word.
std::shared_ptr<const tokenizer::Tokenizer> placeholder_tokenizer(int size);

}  // namespace cria::bench
