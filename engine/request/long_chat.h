#pragma once

#include "cria/request.h"
#include "engine/request/job.h"
#include "engine/request/prompt.h"

namespace cria {

/// The prompt of a chat, less as many of its oldest exchanges as `truncate_messages` drops to fit
/// `context`. One whose last exchange alone is too long is returned all the same.
Prompt fit_chat(const Request& request, const JobContext& context);

}  // namespace cria
