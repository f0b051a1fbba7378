#include "engine/request/continuations.h"

#include <fmt/format.h>

#include <string>
#include <utility>

#include "engine/request/request_checks.h"
#include "engine/request/text.h"

namespace cria {
namespace {

constexpr size_t kMaxContinuations = 4096;

void refuse_generating_too(const Request& request) {
  for (const auto& [key, is_set] : {std::pair{"n", request.n > 1},
                                    {"num_beams", request.num_beams > 1},
                                    {"json_schema", request.json_schema.has_value()},
                                    {"regex", request.regex.has_value()},
                                    {"grammar", request.grammar.has_value()}}) {
    if (is_set)
      refuse(key, fmt::format("{} cannot go with continuations, which generate nothing", key));
  }
}

}  // namespace

std::vector<std::vector<Token>> make_continuations(const Request& request, int prompt_tokens,
                                                   const JobContext& context) {
  if (request.continuations.empty()) return {};
  refuse_generating_too(request);
  require_within({"continuations", "the number of continuations"},
                 static_cast<double>(request.continuations.size()), 1, kMaxContinuations);
  std::vector<std::vector<Token>> all;
  for (const TextOrTokens& given : request.continuations) {
    const std::string place = fmt::format("continuations[{}]", all.size());
    const std::vector<Token>& tokens = all.emplace_back(reading_key(place, [&] {
      const auto* text = std::get_if<std::string>(&given);
      return text != nullptr ? encode_following(context.tokenizer, *text, place, /*is_plain=*/false)
                             : std::get<std::vector<Token>>(given);
    }));
    if (tokens.empty()) refuse(place, place + " is empty");
    if (const int64_t length = prompt_tokens + std::ssize(tokens); length > context.max_context) {
      throw Error(ErrorCode::invalid_request,
                  fmt::format("the prompt and {} have {} tokens, but the context holds {}", place,
                              length, context.max_context),
                  place, ContextOverflow{length, context.max_context});
    }
    require_token_ids(place, place, tokens, context.vocab_size);
  }
  return all;
}

}  // namespace cria
