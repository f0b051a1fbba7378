#pragma once

// A GGUF file's keys, put as config.json and generation_config.json would have them.

#include <cstdint>
#include <vector>

#include "engine/checkpoint/embedding_config.h"
#include "engine/checkpoint/families/family.h"
#include "engine/checkpoint/gguf/keys.h"
#include "engine/checkpoint/gguf/stored_tensors.h"

namespace cria::gguf {

/// Refuses a file that holds no model, or one of another architecture.
Family find_family(const GgufFile& file);

/// One for each layer.
std::vector<HeadShape> read_layer_heads(const Keys& keys);

// These refuse a key that would change the result and that they cannot pass on.
JsonDocument read_settings(const GgufFile& file, const Family& family,
                           const StoredTensors& tensors);
JsonDocument read_generation_settings(const GgufFile& file,
                                      const std::vector<int32_t>& stop_tokens);
std::optional<EmbeddingConfig> read_embedding_config(const GgufFile& file);

}  // namespace cria::gguf
