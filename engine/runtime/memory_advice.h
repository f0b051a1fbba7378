#pragma once

#include <string_view>

#include "cria/error.h"
#include "cria/options.h"
#include "engine/checkpoint/source.h"
#include "tokenizer/tokenizer.h"

namespace cria {

/// `error`, a lack of memory, followed by the changes to `options` that would make the model fit.
/// Each is found by planning the load with it. `cache_option` is the name under which to offer a
/// smaller `kv_tokens`.
Error with_advice(const Error& error, Source& source, const tokenizer::Tokenizer& tokenizer,
                  const EngineOptions& options, std::string_view cache_option = "kv_tokens");

}  // namespace cria
