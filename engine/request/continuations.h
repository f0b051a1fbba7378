#pragma once

#include <vector>

#include "engine/request/job.h"

namespace cria {

/// The tokens of each of `request.continuations`, after a prompt of this length. Throws `Error` if
/// one is empty or does not fit, or if the request also asks for something to be generated.
std::vector<std::vector<Token>> make_continuations(const Request& request, int prompt_tokens,
                                                   const JobContext& context);

}  // namespace cria
