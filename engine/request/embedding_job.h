#pragma once

#include "cria/embedding.h"
#include "engine/checkpoint/embedding_config.h"
#include "engine/request/job.h"

namespace cria {

/// Throws `Error`, naming the key, if the request is out of range or a text does not fit the
/// context.
Job make_embedding_job(const EmbeddingRequest& request, const EmbeddingConfig& config,
                       const JobContext& context);

}  // namespace cria
