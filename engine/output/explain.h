#pragma once

#include "cria/explanation.h"
#include "engine/backend/backend.h"
#include "engine/request/job.h"

namespace cria {

/// Describes the cuts that the sampler made in a row, listing its `count` likeliest tokens.
Explanation explain_row(const Job& job, const RowInspection& inspection, Token chosen, int count);

}  // namespace cria
