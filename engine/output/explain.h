#pragma once

#include "cria/explanation.h"
#include "engine/backend/backend.h"
#include "engine/request/job.h"

namespace cria {

/// Describes what each filter cut from a row of logits, and the row's `count` likeliest tokens.
Explanation explain_row(const Job& job, const RowInspection& inspection, Token chosen, int count);

}  // namespace cria
