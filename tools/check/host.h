#pragma once

#include "tools/check/checks.h"

namespace cria::check {

/// This build, the system, the CPU, and the environment variables that steer a GPU.
Facts describe_host();

}  // namespace cria::check
