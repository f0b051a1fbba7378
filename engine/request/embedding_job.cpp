#include "engine/request/embedding_job.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <ranges>
#include <utility>

#include "engine/base/quote.h"
#include "engine/request/chat.h"
#include "engine/request/request_checks.h"
#include "engine/request/text.h"

namespace cria {
namespace {

constexpr size_t kMaxInputs = size_t{1} << 20;
// It is encoded again with every input, so it bounds the work that a short input can ask for.
constexpr size_t kMaxEmbeddingPromptBytes = size_t{64} << 10;

std::string choose_prompt(const EmbeddingRequest& request, const EmbeddingInfo& defaults) {
  if (request.prompt) {
    if (request.prompt_name)
      refuse("prompt", "a request has either prompt or prompt_name, not both");
    require_within({"prompt", "the bytes in prompt"}, static_cast<double>(request.prompt->size()),
                   0, kMaxEmbeddingPromptBytes);
    require_utf8(*request.prompt, "prompt", "prompt");
    return *request.prompt;
  }
  const auto& name = request.prompt_name ? request.prompt_name : defaults.default_prompt_name;
  if (!name) return {};
  const auto found = defaults.prompts.find(*name);
  if (found != defaults.prompts.end()) return found->second;
  refuse("prompt_name",
         fmt::format(
             "this model has no prompt named {}; {}", quote(*name),
             defaults.prompts.empty()
                 ? "its file holds none, so spell it out as prompt"
                 : fmt::format("it has {}", fmt::join(std::views::keys(defaults.prompts), ", "))));
}

/// Encodes and cuts texts as sentence-transformers does.
class InputEncoder {
 public:
  InputEncoder(std::string prompt, const EmbeddingConfig& config, const JobContext& context)
      : prompt_(std::move(prompt)),
        config_(config),
        context_(context),
        kept_(config.chat_template_kwargs ? chat_ending() : context.tokenizer.affixes()) {}

  [[nodiscard]] std::vector<Token> tokens_of(const std::string& text, std::string_view what) const {
    if (!config_.chat_template_kwargs) {
      require_utf8(text, what);  // apart from the prompt, so that an error's offset is the text's
      return encode(context_.tokenizer, prompt_ + text, true, what);
    }
    Request chat;
    if (!prompt_.empty()) chat.messages.push_back({"system", prompt_});
    chat.messages.push_back({"user", text});
    chat.chat_template_kwargs = *config_.chat_template_kwargs;
    try {
      return render_chat(context_.chat_template, context_.tokenizer, chat).tokens;
    } catch (const Error& error) {
      throw Error(error.code(), fmt::format("{}: {}", what, error.what()));  // it has no messages
    }
  }

  /// How many of a text's first tokens a mean leaves out.
  [[nodiscard]] int unpooled_tokens() const {
    if (config_.pools_prompt || config_.chat_template_kwargs || prompt_.empty()) return 0;
    const std::vector<Token> tokens = tokens_of("", "the prompt");
    const bool has_end = !tokens.empty() && context_.tokenizer.is_special(tokens.back());
    return static_cast<int>(tokens.size()) - (has_end ? 1 : 0);
  }

  /// Shortens `tokens` to the context. What was put around the text stays, since a last-token model
  /// is trained to read its vector there.
  void cut(std::vector<Token>& tokens) const {
    const auto matched = [](auto&& all, auto&& part) {
      return std::ranges::mismatch(all, part).in2 == part.end() ? std::ssize(part) : 0;
    };
    const ptrdiff_t room = context_.max_context;
    const ptrdiff_t after =
        std::min(room, matched(std::views::reverse(tokens), std::views::reverse(kept_.after)));
    const ptrdiff_t before = config_.truncation_side == TruncationSide::left
                                 ? std::min(room - after, matched(tokens, kept_.before))
                                 : room - after;
    tokens.erase(tokens.begin() + before, tokens.end() - (room - before));
    tokens.shrink_to_fit();
  }

 private:
  /// What the template writes after any text.
  [[nodiscard]] tokenizer::PromptAffixes chat_ending() const {
    const std::vector<Token> one = tokens_of("0", "input");
    const std::vector<Token> other = tokens_of("1 2 3 4", "input");
    const auto differs =
        std::mismatch(one.rbegin(), one.rend(), other.rbegin(), other.rend()).first;
    return {{}, {differs.base(), one.end()}};
  }

  std::string prompt_;
  const EmbeddingConfig& config_;
  const JobContext& context_;
  tokenizer::PromptAffixes kept_;
};

/// `place` is its key, such as "input[2]".
std::vector<Token> read_input(const TextOrTokens& input, const std::string& place,
                              const InputEncoder& encoder, int vocab_size) {
  const auto* text = std::get_if<std::string>(&input);
  std::vector<Token> tokens = reading_key(place, [&] {
    return text != nullptr ? encoder.tokens_of(*text, place) : std::get<std::vector<Token>>(input);
  });
  require_token_ids(place, place, tokens, vocab_size);
  return tokens;
}

bool is_ids(const TextOrTokens& input) { return !std::holds_alternative<std::string>(input); }

}  // namespace

Job make_embedding_job(const EmbeddingRequest& request, const EmbeddingConfig& config,
                       const JobContext& context) {
  require_within({"input", "the number of inputs"}, static_cast<double>(request.input.size()), 1,
                 kMaxInputs);
  require_within({"cache_salt", "the bytes in cache_salt"},
                 static_cast<double>(request.cache_salt.size()), 0, CacheSalt::kMaxBytes);
  std::string prompt = choose_prompt(request, config.defaults);
  if (!prompt.empty() && std::ranges::any_of(request.input, is_ids)) {
    if (request.prompt || request.prompt_name || !std::ranges::all_of(request.input, is_ids)) {
      refuse("input", "ids are taken as they are, so they cannot be in a request with a prompt");
    }
    prompt.clear();  // the model's default is for texts
  }
  const InputEncoder encoder(std::move(prompt), config, context);

  Job job;
  job.choices = static_cast<int>(request.input.size());
  job.priority = request.priority;
  PoolingOptions& pooling = job.pooling.emplace();
  pooling.dimensions = request.dimensions.value_or(config.defaults.dimensions);
  require_within("dimensions", pooling.dimensions, 1, config.hidden_size);
  pooling.normalize = request.normalize.value_or(config.defaults.normalize);
  job.cache_salt = CacheSalt(request.cache_salt);

  const int unpooled = config.takes_mean() ? encoder.unpooled_tokens() : 0;
  if (config.takes_mean()) {
    pooling.mean_from = unpooled;
    // A page's sum depends on where the mean starts, so only those that agree on that may share it.
    job.cache_salt = CacheSalt(fmt::format("{} {}", unpooled, request.cache_salt));
  }

  for (const TextOrTokens& input : request.input) {
    const auto index = static_cast<int>(job.continuations.size());
    const std::string place = fmt::format("input[{}]", index);
    std::vector<Token>& tokens =
        job.continuations.emplace_back(read_input(input, place, encoder, context.vocab_size));
    if (std::ssize(tokens) > context.max_context) {
      if (!request.truncate) {
        throw Error(
            ErrorCode::invalid_request,
            fmt::format("{} has {} tokens, but the context holds {}; split it, or set truncate",
                        place, tokens.size(), context.max_context),
            place, ContextOverflow{std::ssize(tokens), context.max_context});
      }
      encoder.cut(tokens);
      pooling.truncated.push_back(index);
    }
    if (std::ssize(tokens) <= unpooled) refuse(place, place + " has no token to pool");
  }
  return job;
}

}  // namespace cria
