#pragma once

#include "cria/error.h"
#include "cria/options.h"
#include "engine/checkpoint/source.h"
#include "tokenizer/tokenizer.h"

namespace cria {

/// `error`, a lack of memory, followed by the changes to `options` that would make the model fit.
/// Each is found by planning the load with it, and leaves room for a stated `max_context`.
Error with_advice(const Error& error, Source& source, const tokenizer::Tokenizer& tokenizer,
                  const EngineOptions& options);

}  // namespace cria
