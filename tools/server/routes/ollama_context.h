#pragma once

#include <vector>

#include "cria/engine.h"

/// The `context` of /api/generate: the tokens of a conversation, up to the end of its last reply's
/// text. What closes that turn comes from the template, with the next prompt.
namespace cria::server::ollama {

/// The tokens of the request's prompt, after those of the exchanges before it.
std::vector<Token> continue_context(std::vector<Token> context, const Request& request,
                                    const Tokenizer& tokenizer);

/// The tokens of the reply's text, without what ended it.
std::vector<Token> tokens_of_text(const Choice& choice, const Engine& engine);

}  // namespace cria::server::ollama
