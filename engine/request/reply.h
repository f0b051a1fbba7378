#pragma once

#include "cria/request.h"
#include "engine/request/job.h"

namespace cria {

/// Sets what a job's output may hold beside free text: its frame, grammar and budget for reasoning.
/// `start` is where in a reply its prompt ends.
void plan_reply(const Request& request, chat::ReplyStart start, const JobContext& context,
                Job& job);

}  // namespace cria
