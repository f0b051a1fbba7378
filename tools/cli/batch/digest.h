#pragma once

#include <string>

#include "tools/cli/arguments.h"
#include "tools/cli/batch/defaults.h"
#include "tools/cli/batch/request_line.h"

namespace cria::cli {

/// 16 hex digits that stand for what decides a line's result: its request after the defaults, the
/// model's name, and the options that change results. It tells mistakes apart, not forgeries.
std::string digest_of(const RequestLine& line, const BatchDefaults& defaults,
                      const Arguments& arguments);

}  // namespace cria::cli
