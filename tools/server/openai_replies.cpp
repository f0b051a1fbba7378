#include <algorithm>
#include <map>

#include "tools/server/openai.h"

namespace cria::server::openai {
namespace {

int64_t unix_time(std::chrono::system_clock::time_point time) {
  return std::chrono::system_clock::to_time_t(time);
}

int64_t count_characters(std::string_view text) {
  return std::ranges::count_if(text, [](char byte) { return (byte & 0xC0) != 0x80; });
}

Json around(const Envelope& envelope, const char* kind, const Json& choices) {
  return Json::object({{"id", envelope.id},
                       {"object", kind},
                       {"created", unix_time(envelope.created)},
                       {"model", envelope.model},
                       {"choices", choices}});
}

Json chunk(const Envelope& envelope, const char* kind, const Json& choice) {
  Json event = around(envelope, kind, Json::array({choice}));
  if (envelope.streams_usage) event.add("usage", {});
  return event;
}

Json with_usage(const Envelope& envelope, const char* kind, const Json& choices,
                const Outcome& outcome) {
  int64_t prompt = 0;
  int64_t cached = 0;
  int64_t completion = 0;
  for (const Result& result : outcome.results) {
    prompt += result.prompt_tokens;
    cached += result.cached_tokens;
    for (const Choice& choice : result.choices) completion += std::ssize(choice.tokens);
  }
  Json reply = around(envelope, kind, choices);
  reply.add("usage",
            Json::object({{"prompt_tokens", prompt},
                          {"completion_tokens", completion},
                          {"total_tokens", prompt + completion},
                          {"prompt_tokens_details", Json::object({{"cached_tokens", cached}})}}));
  if (outcome.results.size() == 1) reply.add("seed", outcome.results.front().seed);
  return reply;
}

/// `ending` says whether and how the choice ends here.
Json choice_json(size_t index, const char* key, const Json& output, const Json& logprobs,
                 const Delta& ending) {
  const Json reason = ending.finish_reason ? to_string(*ending.finish_reason) : Json();
  Json choice = Json::object(
      {{"index", index}, {key, output}, {"logprobs", logprobs}, {"finish_reason", reason}});
  if (ending.score) choice.add("score", logprob_json(*ending.score));
  return choice;
}

class ChatWriter final : public Writer {
 public:
  ChatWriter(Envelope envelope, const Model& model, const Request& request)
      : envelope_(std::move(envelope)),
        tokenizer_(model.engine.tokenizer()),
        with_logprobs_(request.logprobs.has_value()) {}

  Json whole(const Outcome& outcome) override {
    Json choices = Json::array();
    int index = 0;
    for (const Choice& choice : outcome.results.front().choices) {
      const Delta all = as_delta(choice, index++);
      const Json message =
          Json::object({{"role", "assistant"}, {"content", all.text}, {"refusal", {}}});
      choices.push(choice_json(all.index, "message", message, logprobs(all), all));
    }
    return with_usage(envelope_, "chat.completion", choices, outcome);
  }

  std::vector<Json> part(size_t, const Delta& delta) override {
    std::vector<Json> events;
    const auto add = [&](int index, const Json& change, const Json& odds, const Delta& ending) {
      events.push_back(chunk(envelope_, kChunk, choice_json(index, "delta", change, odds, ending)));
    };
    // Clients count on the choices starting in order, and on a last chunk with no text.
    for (; started_ <= delta.index; ++started_) {
      add(started_, Json::object({{"role", "assistant"}, {"content", ""}}), {}, {});
    }
    if (!delta.text.empty() || !delta.logprobs.empty()) {
      add(delta.index, Json::object({{"content", delta.text}}), logprobs(delta), {});
    }
    if (delta.finish_reason) add(delta.index, Json::object(), {}, delta);
    return events;
  }

  std::vector<Json> end(const Outcome& outcome) override {
    if (!envelope_.streams_usage) return {};
    return {with_usage(envelope_, kChunk, Json::array(), outcome)};
  }

 private:
  static constexpr const char* kChunk = "chat.completion.chunk";

  [[nodiscard]] Json logprobs(const Delta& delta) const {
    if (!with_logprobs_) return {};
    return Json::object({{"content", list_logprobs(tokenizer_, delta)}, {"refusal", {}}});
  }

  Envelope envelope_;
  const Tokenizer& tokenizer_;
  bool with_logprobs_;
  int started_ = 0;
};

/// The older form of logprobs, a list for each attribute.
struct LogprobColumns {
  Json tokens = Json::array();
  Json logprobs = Json::array();
  Json likeliest = Json::array();
  Json offsets = Json::array();

  void add(const std::string& token, const Json& logprob, const Json& top, int64_t offset) {
    tokens.push(token);
    logprobs.push(logprob);
    likeliest.push(top);
    offsets.push(offset);
  }
};

class CompletionWriter final : public Writer {
 public:
  CompletionWriter(Envelope envelope, const Model& model, const Task& task)
      : envelope_(std::move(envelope)),
        tokenizer_(model.engine.tokenizer()),
        n_(task.request.n),
        echo_(task.request.echo),
        with_logprobs_(task.request.logprobs.has_value()) {
    if (echo_ || with_logprobs_) prompts_ = task.prompts;
  }

  Json whole(const Outcome& outcome) override {
    Json choices = Json::array();
    for (const Json& choice : whole_choices(outcome)) choices.push(choice);
    return with_usage(envelope_, kKind, choices, outcome);
  }

  std::vector<Json> part(size_t prompt, const Delta& delta) override {
    if (scores_prompt()) return {};
    if (delta.text.empty() && delta.logprobs.empty() && !delta.finish_reason) return {};
    return {chunk(envelope_, kKind, write(prompt, delta, {}))};
  }

  std::vector<Json> end(const Outcome& outcome) override {
    std::vector<Json> events;
    // The prompt's logprobs go first, and the engine gives them only with the result.
    if (scores_prompt()) {
      for (const Json& choice : whole_choices(outcome)) {
        events.push_back(chunk(envelope_, kKind, choice));
      }
    }
    if (envelope_.streams_usage) {
      events.push_back(with_usage(envelope_, kKind, Json::array(), outcome));
    }
    return events;
  }

 private:
  static constexpr const char* kKind = "text_completion";

  [[nodiscard]] bool scores_prompt() const { return echo_ && with_logprobs_; }

  std::vector<Json> whole_choices(const Outcome& outcome) {
    std::vector<Json> choices;
    for (size_t prompt = 0; prompt < outcome.results.size(); ++prompt) {
      const Result& result = outcome.results[prompt];
      int index = 0;
      for (const Choice& choice : result.choices) {
        choices.push_back(write(prompt, as_delta(choice, index++), result));
      }
    }
    return choices;
  }

  /// Only the prompt's logprobs are read from `scored`.
  Json write(size_t prompt, const Delta& delta, const Result& scored) {
    const size_t index = prompt * n_ + delta.index;
    const auto [entry, is_first] = offsets_.try_emplace(index, 0);
    int64_t& offset = entry->second;
    std::string text;
    LogprobColumns columns;
    if (is_first && (echo_ || with_logprobs_)) {
      const Prompt& given = prompts_[prompt];
      const auto* ids = std::get_if<std::vector<Token>>(&given);
      text = ids != nullptr ? tokenizer_.detokenize(*ids) : std::get<std::string>(given);
      offset = count_characters(text);
      if (scores_prompt()) {
        add_prompt(ids != nullptr ? *ids : tokenizer_.tokenize(text), scored, offset, columns);
      }
      if (!echo_) text.clear();
    }
    for (size_t i = 0; i < delta.logprobs.size(); ++i) {
      const Token token = delta.tokens[i];
      columns.add(spell(tokenizer_, token), logprob_json(delta.logprobs[i]),
                  likeliest(delta.top_logprobs, i, {token, delta.logprobs[i]}), offset);
      offset += count_characters(tokenizer_.token_bytes(token));
    }
    const Json logprobs = !with_logprobs_ ? Json()
                                          : Json::object({{"tokens", columns.tokens},
                                                          {"token_logprobs", columns.logprobs},
                                                          {"top_logprobs", columns.likeliest},
                                                          {"text_offset", columns.offsets}});
    return choice_json(index, "text", text + delta.text, logprobs, delta);
  }

  void add_prompt(const std::vector<Token>& tokens, const Result& scored, int64_t characters,
                  LogprobColumns& columns) const {
    // Counted back from the end, since some tokenizers put a space in front.
    int64_t offset = characters;
    for (const Token token : tokens) offset -= count_characters(tokenizer_.token_bytes(token));
    for (size_t i = 0; i < std::min(tokens.size(), scored.prompt_logprobs.size()); ++i) {
      const std::optional<float> logprob = scored.prompt_logprobs[i];
      columns.add(
          spell(tokenizer_, tokens[i]), logprob ? logprob_json(*logprob) : Json(),
          logprob ? likeliest(scored.prompt_top_logprobs, i, {tokens[i], *logprob}) : Json(),
          std::max<int64_t>(offset, 0));
      offset += count_characters(tokenizer_.token_bytes(tokens[i]));
    }
  }

  /// With the chosen token, likely or not. Of tokens with one spelling, the likeliest stands.
  [[nodiscard]] Json likeliest(const std::vector<std::vector<TokenLogprob>>& positions, size_t i,
                               TokenLogprob chosen) const {
    std::vector<TokenLogprob> entries;
    if (!positions.empty()) entries = positions[i];
    entries.push_back(chosen);
    std::vector<std::string> listed;
    Json by_spelling = Json::object();
    for (const auto& [token, logprob] : entries) {
      std::string spelling = spell(tokenizer_, token);
      if (std::ranges::count(listed, spelling) > 0) continue;
      by_spelling.add(listed.emplace_back(std::move(spelling)), logprob_json(logprob));
    }
    return by_spelling;
  }

  Envelope envelope_;
  const Tokenizer& tokenizer_;
  int n_;
  bool echo_;
  bool with_logprobs_;
  std::vector<Prompt> prompts_;
  std::map<size_t, int64_t> offsets_;  // by choice: the characters so far, the prompt's included
};

}  // namespace

std::unique_ptr<Writer> chat_writer(Envelope envelope, const Model& model, const Task& task) {
  return std::make_unique<ChatWriter>(std::move(envelope), model, task.request);
}

std::unique_ptr<Writer> completion_writer(Envelope envelope, const Model& model, const Task& task) {
  return std::make_unique<CompletionWriter>(std::move(envelope), model, task);
}

Json describe_model(const Model& model) {
  return Json::object({{"id", model.name},
                       {"object", "model"},
                       {"created", unix_time(model.loaded_at)},
                       {"owned_by", "cria"},
                       {"max_model_len", model.engine.info().max_context}});
}

Json list_models(const Model& model) {
  return Json::object({{"object", "list"}, {"data", Json::array({describe_model(model)})}});
}

Json describe_error(const HttpError& error) {
  const char* type = error.status >= 500   ? "server_error"
                     : error.status == 429 ? "rate_limit_error"
                                           : "invalid_request_error";
  return Json::object(
      {{"error", Json::object({{"message", error.what()},
                               {"type", type},
                               {"param", error.field.empty() ? Json() : error.field},
                               {"code", error.code}})}});
}

}  // namespace cria::server::openai
