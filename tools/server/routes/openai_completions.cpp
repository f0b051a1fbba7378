#include <algorithm>
#include <map>

#include "engine/base/utf8.h"
#include "tools/server/defaults.h"
#include "tools/server/routes/openai.h"

namespace cria::server::openai {
namespace {

constexpr int64_t kMaxChoices = 1024;  // over all of a request's prompts

int64_t count_characters(std::string_view text) {
  return std::ssize(text) - std::ranges::count_if(text, is_continuation);
}

/// A completion's logprobs: a list for each attribute, with an entry for each token.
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
    return envelope_.with_usage(kKind, choices, outcome);
  }

  std::vector<Json> part(size_t prompt, const Delta& delta) override {
    if (scores_prompt()) return {};
    if (delta.text.empty() && delta.logprobs.empty() && !delta.finish_reason) return {};
    return {envelope_.chunk(kKind, write(prompt, delta, {}))};
  }

  std::vector<Json> end(const Outcome& outcome) override {
    std::vector<Json> events;
    // The prompt's logprobs go first, and the engine gives them only with the result.
    if (scores_prompt()) {
      for (const Json& choice : whole_choices(outcome)) {
        events.push_back(envelope_.chunk(kKind, choice));
      }
    }
    if (envelope_.streams_usage) {
      events.push_back(envelope_.with_usage(kKind, Json::array(), outcome));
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

  /// One choice of a reply or an event. Only the prompt's logprobs are read from `scored`.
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

  /// The alternatives at position `i` and the chosen token, keyed by spelling. Where two tokens are
  /// spelt alike, the likelier one is kept.
  [[nodiscard]] Json likeliest(const std::vector<std::vector<TokenLogprob>>& positions, size_t i,
                               TokenLogprob chosen) const {
    std::vector<TokenLogprob> entries;
    if (!positions.empty()) entries = positions[i];
    entries.push_back(chosen);
    std::vector<std::string> spellings;
    Json by_spelling = Json::object();
    for (const auto& [token, logprob] : entries) {
      std::string spelling = spell(tokenizer_, token);
      if (std::ranges::count(spellings, spelling) > 0) continue;
      by_spelling.add(spellings.emplace_back(std::move(spelling)), logprob_json(logprob));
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

/// The key holds a text, a list of token ids, or a list of either.
std::vector<Prompt> take_prompts(Fields& fields) {
  const std::optional<JsonView> given = fields.take("prompt");
  if (!given) fields.fail("prompt", "is missing");
  const boost::json::array* list = given->raw().if_array();
  const bool several = list != nullptr && !list->empty() && !list->front().is_number();
  std::vector<Prompt> prompts;
  for (const JsonView& prompt : several ? items_of(*given) : std::vector{*given}) {
    if (prompt.is(JsonView::Kind::array)) {
      prompts.emplace_back(prompt.as<std::vector<Token>>());
    } else {
      prompts.emplace_back(prompt.as<std::string>());
    }
  }
  return prompts;
}

TaskOrReply read_completion(Fields fields, const Model& model) {
  if (fields.has("messages")) fields.fail("messages", "belongs to /v1/chat/completions");
  Task task;
  task.prompts = take_prompts(fields);
  fields.set("prompt", "");  // cria's parser asks for one
  fields.refuse("suffix");
  const std::optional<JsonView> n = fields.peek("n");
  fields.refuse("best_of", {n ? n->as<int>() : 1, 1});

  Envelope envelope = read_shared(fields, model, "cmpl", task);
  apply_completion_length(task.request, model.engine.info());
  const int64_t count = std::ssize(task.prompts);
  const int64_t most =
      std::min<int64_t>(model.max_queue, kMaxChoices / std::max(task.request.n, 1));
  if (count > 1 && count > most) {
    fields.fail("prompt",
                fmt::format("holds {} prompts; with this n, the most is {}", count, most));
  }
  task.writer = std::make_unique<CompletionWriter>(std::move(envelope), model, task);
  // To the engine, echo means scoring the prompt.
  task.request.echo = task.request.echo && task.request.logprobs;
  return task;
}

const AddRoute kCompletions({.method = "POST", .path = "/v1/completions", .read = read_completion});

}  // namespace
}  // namespace cria::server::openai
