#pragma once

#include "cria/request.h"
#include "engine/request/job.h"

namespace cria {

/// Throws `Error`, saying why, if the request's options for beams are out of range or at odds with
/// its others.
void check_beam_options(const Request& request, int max_batch);

/// Makes an otherwise complete job a beam search. Beams that have nothing but the prompt in common
/// must fit in `pages`: that limits a request without `max_tokens`, and refuses one with too many.
void plan_beams(const Request& request, int pages, Job& job);

}  // namespace cria
