#pragma once

#include <string>
#include <vector>

#include "cria/request.h"
#include "engine/request/job.h"

namespace cria {

struct Prompt {
  std::vector<Token> tokens;
  chat::ReplyStart start = chat::ReplyStart::in_text;
  int dropped_messages = 0;
  std::string text;  ///< Only from `fit_chat`.
};

/// Of a request's text, ids or chat. Throws `Error` unless it fits the context.
Prompt make_prompt(const Request& request, const JobContext& context);

}  // namespace cria
