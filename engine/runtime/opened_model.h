#pragma once

#include "cria/options.h"
#include "engine/checkpoint/checkpoint.h"
#include "engine/checkpoint/source.h"
#include "tokenizer/text_model.h"

namespace cria {

/// All that a source says, before any weight is loaded.
struct OpenedModel {
  Checkpoint checkpoint;
  TextModel text;
};

OpenedModel open_model(Source& source, const EngineOptions& options);

}  // namespace cria
