#pragma once

#include <memory>

#include "engine/scheduler/sequence.h"

namespace cria {

/// A whole beam search, which is admitted and preempted as one sequence.
SequencePtr make_beam_sequence(std::shared_ptr<Channel> channel, grammar::CompiledPtr compiled,
                               SequenceResources& resources);

}  // namespace cria
