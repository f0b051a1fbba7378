#include "tools/server/task_size.h"

#include <algorithm>

#include "tools/server/message.h"

namespace cria::server {
namespace {

size_t total_size(const std::vector<std::string>& texts) {
  size_t size = 0;
  for (const std::string& text : texts) size += text.size();
  return size;
}

}  // namespace

void refuse_huge_reply(const Task& task, const Model& model) {
  constexpr int64_t kMostLogprobs = 1 << 23;
  const Request& request = task.request;
  if (!request.logprobs || (task.stream && !request.echo)) return;
  const int64_t context = model.engine.info().max_context;
  int64_t tokens = 0;
  for (const Prompt& prompt : task.prompts) {
    // A text has hardly more tokens than bytes.
    const int64_t echoed =
        request.echo ? std::visit([](const auto& given) { return std::ssize(given); }, prompt) : 0;
    tokens += std::min(context, echoed + request.max_tokens.value_or(context));
  }
  // In floating point, since n and logprobs are still unchecked and could overflow.
  const double logprobs = static_cast<double>(tokens) * request.n * (*request.logprobs + 1.0);
  if (logprobs <= kMostLogprobs) return;
  throw Error(ErrorCode::invalid_request,
              fmt::format("the reply could hold {:.0f} logprobs, and the most is {}; lower "
                          "max_tokens, n or logprobs",
                          logprobs, kMostLogprobs));
}

size_t bytes_of_options(const Task& task, const Model& model) {
  constexpr size_t kMostRepeatedBytes = size_t{64} << 20;
  const Request& request = task.request;
  // A stop string has a table of an int a byte, and a bad word is tokenized in two forms.
  size_t each = total_size(request.stop) * (1 + sizeof(int)) +
                total_size(request.bad_words) * 2 * sizeof(Token) +
                request.sampling.logit_bias.size() * sizeof(TokenLogprob) +
                request.allowed_token_ids.size() * sizeof(Token) +
                (request.allowed_token_ids.empty() ? 0 : model.engine.info().vocab_size / 8);
  if (request.suffix) each += request.suffix->size() * sizeof(Token);
  for (const Tool& tool : request.tools) each += tool.name.size() + tool.parameters.size();
  for (const TextOrTokens& continuation : request.continuations) {
    each +=
        sizeof(Choice) +
        std::visit([](const auto& given) { return given.size(); }, continuation) * sizeof(Token);
  }
  const size_t prompts = task.prompts.size();
  if (prompts > 1 && prompts * each > kMostRepeatedBytes) {
    throw Error(
        ErrorCode::invalid_request,
        fmt::format(
            "{} prompts, each with its copy of suffix, stop, bad_words, logit_bias, "
            "allowed_token_ids and continuations, would take over {} MiB; send fewer at once",
            prompts, kMostRepeatedBytes >> 20),
        "prompt");
  }
  // The engine has yet to check n.
  return prompts * (each + std::clamp(request.n, 1, kMaxChoices) * sizeof(Choice));
}

size_t bytes_of_embedding(const EmbeddingRequest& request, const ModelInfo& model) {
  constexpr size_t kMostPromptBytes = size_t{8} << 20;
  constexpr size_t kLeastBytesOfValue = 5;  // in a reply, as base64
  const size_t inputs = request.input.size();
  const size_t prompt = request.prompt ? request.prompt->size() : 0;
  if (inputs * prompt > kMostPromptBytes) {
    throw Error(ErrorCode::invalid_request,
                fmt::format("{} inputs, each with its copy of prompt, would take over {} MiB; send "
                            "fewer at once",
                            inputs, kMostPromptBytes >> 20),
                "input");
  }
  // The engine has yet to check `dimensions`, and refuses any that is out of range.
  const int usual = model.embedding ? model.embedding->dimensions : 1;
  const size_t values = inputs * std::clamp(request.dimensions.value_or(usual), 1, usual);
  if (values * kLeastBytesOfValue > kMaxReplyBytes) {
    throw HttpError(400, "reply_too_large",
                    fmt::format("the reply would take over {} MiB; send fewer inputs at once",
                                kMaxReplyBytes >> 20),
                    "input");
  }
  size_t tokens = 0;
  for (const TextOrTokens& input : request.input) {
    // A text has hardly more tokens than bytes.
    const size_t size = std::visit([](const auto& given) { return given.size(); }, input);
    tokens += std::min<size_t>(prompt + size, model.max_context);
  }
  return inputs * sizeof(Choice) + values * sizeof(float) + tokens * sizeof(Token);
}

}  // namespace cria::server
