#pragma once

#include <cstddef>

#include "tools/server/task.h"

/// What can be known of a task's memory before it runs.
namespace cria::server {

/// Throws if the reply could hold too many logprobs at once.
void refuse_huge_reply(const Task& task, const Model& model);

/// About what the engine holds for the task's choices and options. It prepares the options again
/// for each prompt, so this throws if a list of prompts multiplies them too far.
size_t bytes_of_options(const Task& task, const Model& model);

/// About what the engine holds for an embedding request. Throws if its reply would be too large, or
/// if its inputs repeat a long prompt too often.
size_t bytes_of_embedding(const EmbeddingRequest& request, const ModelInfo& model);

}  // namespace cria::server
