#pragma once

#include <memory>

#include "engine/scheduler/sequence.h"

namespace cria {

/// A sequence that scores one of the job's continuations, and chooses nothing.
SequencePtr make_scored_sequence(std::shared_ptr<Channel> channel, int choice,
                                 SequenceResources& resources);

}  // namespace cria
