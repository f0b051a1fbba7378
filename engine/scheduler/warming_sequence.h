#pragma once

#include <memory>

#include "engine/scheduler/sequence.h"

namespace cria {

/// Computes the prompt of a job that `warms`, for the prefix cache, and then ends all its choices.
SequencePtr make_warming_sequence(std::shared_ptr<Channel> channel, SequenceResources& resources);

}  // namespace cria
