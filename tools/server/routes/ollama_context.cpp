#include "tools/server/routes/ollama_context.h"

#include <algorithm>
#include <iterator>
#include <span>

#include "engine/base/utf8.h"

namespace cria::server::ollama {
namespace {

/// What a template writes before and after one earlier exchange.
struct Surroundings {
  std::vector<Token> opening;
  std::vector<Token> next_turn;
};

/// Renders the chat twice, with a different exchange before the message at `index` each time. The
/// common start and the common end of the two are the template's own.
Surroundings surround_exchange(const Request& request, ptrdiff_t index,
                               const Tokenizer& tokenizer) {
  const auto render = [&](const char* text) {
    std::vector<Message> messages = request.messages;
    messages.insert(messages.begin() + index, {{"user", text}, {"assistant", text}});
    return tokenizer.render_chat(messages, request.chat_template_kwargs).tokens;
  };
  const std::vector<Token> one = render("a");
  const std::vector<Token> other = render("b");
  const auto first_difference = std::ranges::mismatch(one, other).in1;
  const auto last_difference =
      std::mismatch(one.rbegin(), one.rend(), other.rbegin(), other.rend());
  return {{one.begin(), first_difference}, {last_difference.first.base(), one.end()}};
}

std::vector<Token> next_turn(std::span<const Token> context, const Request& request,
                             const Tokenizer& tokenizer) {
  if (request.messages.size() > 1) {
    // Clients send their system prompt every time. One that opens the context is not repeated.
    Surroundings found = surround_exchange(request, 1, tokenizer);
    if (std::ranges::mismatch(found.opening, context).in1 == found.opening.end()) {
      return std::move(found.next_turn);
    }
  }
  return surround_exchange(request, 0, tokenizer).next_turn;
}

}  // namespace

std::vector<Token> continue_context(std::vector<Token> context, const Request& request,
                                    const Tokenizer& tokenizer) {
  std::vector<Token> turn;
  if (request.messages.empty()) {
    // The model has no template. The text is still a user's, so it spells no special token.
    if (context.empty()) context = tokenizer.tokenize("");  // BOS, if the model has one
    turn = tokenizer.tokenize_plain(std::get<std::string>(request.prompt));
  } else if (context.empty()) {
    turn = tokenizer.render_chat(request).tokens;
  } else {
    turn = next_turn(context, request, tokenizer);
  }
  context.insert(context.end(), turn.begin(), turn.end());
  return context;
}

std::vector<Token> tokens_of_text(const Choice& choice, const Engine& engine) {
  const Tokenizer& tokenizer = engine.tokenizer();
  const std::vector<Token>& generated = choice.tokens;
  if (choice.finish_reason != FinishReason::stop || generated.empty()) return generated;
  if (tokenizer.token_bytes(generated.back()).empty() ||
      std::ranges::count(engine.info().eos_tokens, generated.back()) > 0) {
    return {generated.begin(), generated.end() - 1};
  }
  // A stop string ended it, and may have begun inside a token.
  std::vector<Token> tokens;
  std::string_view rest = choice.text;
  for (const Token token : generated) {
    std::string_view bytes = tokenizer.token_bytes(token);
    // A reply may have dropped its leading space.
    if (tokens.empty() && bytes.starts_with(' ') && !rest.empty() && !rest.starts_with(' ')) {
      bytes.remove_prefix(1);
    }
    if (!rest.starts_with(bytes)) break;
    rest.remove_prefix(bytes.size());
    tokens.push_back(token);
  }
  // `rest` must start at a character's first byte, which an earlier token may hold.
  while (!tokens.empty() && !rest.empty() && is_continuation(rest.front())) {
    const size_t size =
        std::min(rest.size() + tokenizer.token_bytes(tokens.back()).size(), choice.text.size());
    rest = std::string_view(choice.text).substr(choice.text.size() - size);
    tokens.pop_back();
  }
  std::ranges::copy(tokenizer.tokenize_plain(rest), std::back_inserter(tokens));
  return tokens;
}

}  // namespace cria::server::ollama
