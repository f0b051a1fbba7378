#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "cria/embedding.h"
#include "cria/error.h"
#include "cria/estimate.h"
#include "cria/explanation.h"
#include "cria/export.h"
#include "cria/info.h"
#include "cria/options.h"
#include "cria/request.h"
#include "cria/result.h"
#include "cria/tokenizer.h"

/// Requests and results as JSON text. docs/api.md lists the keys.
namespace cria::json {

inline constexpr std::size_t kMaxRequestBytes = std::size_t{64} << 20;

/// Throws `Error`, naming the key, if one is unknown or has the wrong type. `id`, if given,
/// receives the JSON text of the request's "id" (or nothing), even when another key is at fault.
CRIA_API Request parse_request(std::string_view text, std::string* id = nullptr);

/// The same for the keys of docs/embeddings.md.
CRIA_API EmbeddingRequest parse_embedding_request(std::string_view text, std::string* id = nullptr);

/// The keys that `parse_request` knows, sorted.
CRIA_API std::vector<std::string> request_keys();

/// The keys are the fields of `EngineOptions`, other than its callbacks and stop token.
CRIA_API EngineOptions parse_options(std::string_view text);

/// One line that `parse_request` reads back, without the keys that have their defaults. Throws
/// `Error`, naming the key, for text that is not UTF-8, JSON that is malformed, or NaN.
CRIA_API std::string format(const Request& request);

/// One line. `id` is JSON text as `parse_request` gives it, or empty.
CRIA_API std::string format(const Result& result, std::string_view id = {});
CRIA_API std::string format(const Error& error, std::string_view id = {});
CRIA_API std::string format(const Delta& delta, std::string_view id = {});
CRIA_API std::string format(const Embeddings& embeddings, std::string_view id = {});
CRIA_API std::string format(const RenderedChat& chat);
CRIA_API std::string format(const Explanation& explanation);
CRIA_API std::string format(const ModelInfo& info);
CRIA_API std::string format(const Estimate& estimate);
CRIA_API std::string format(const Statistics& statistics);
CRIA_API std::string format(const Status& status);

}  // namespace cria::json
