#pragma once

#include <memory>
#include <string>

#include "tools/cli/batch/job.h"
#include "tools/server/local_call.h"

/// Lines in the format of OpenAI's Batch API. The server's routes read the bodies and write the
/// replies.
namespace cria::cli {

/// Throws `Error` if the line is malformed or the queue is full. An endpoint's refusal is an
/// answer.
std::unique_ptr<BatchJob> start_openai_request(server::LocalService& service,
                                               const ModelInfo& model, const RequestLine& line,
                                               const BatchDefaults& defaults);

/// What the line would send, as one text. Throws `Error` if it is malformed.
std::string url_and_body(const RequestLine& line, const BatchDefaults& defaults);

/// For a line that never reached an endpoint.
Answer failed_openai_request(const RequestLine& line, const Error& error);

}  // namespace cria::cli
