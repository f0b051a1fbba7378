#pragma once

#include <memory>

#include "engine/decoding/drafter.h"

namespace cria {

/// Copies what followed the longest earlier occurrence of a sequence's last tokens.
std::unique_ptr<Drafter> make_lookup_drafter(int slots);

}  // namespace cria
