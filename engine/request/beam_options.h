#pragma once

#include "cria/request.h"
#include "engine/request/job.h"

namespace cria {

/// Throws `Error`, saying why, if the request's options for beams are out of range or at odds with
/// its others.
void check_beam_options(const Request& request, int max_batch);

/// Makes an otherwise complete job a beam search. The beams must fit in the cache even if they
/// share only the prompt. That limits a request without `max_tokens`, and refuses one with too
/// many.
void plan_beams(const Request& request, const Capacity& capacity, Job& job);

}  // namespace cria
