#pragma once

#include <memory>

#include "engine/scheduler/sequence.h"

namespace cria {

/// Embeds one text of a job that has `pooling`.
SequencePtr make_pooled_sequence(std::shared_ptr<Channel> channel, int choice,
                                 SequenceResources& resources);

}  // namespace cria
