#include <algorithm>
#include <map>

#include "engine/base/utf8.h"
#include "tools/server/routes/openai.h"
#include "tools/server/routes/text_offsets.h"

namespace cria::server::openai {
namespace {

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

  [[nodiscard]] Json json() const {
    Json columns = Json::object();
    columns.add("tokens", tokens).add("token_logprobs", logprobs);
    columns.add("top_logprobs", likeliest).add("text_offset", offsets);
    return columns;
  }
};

/// A prompt as `echo` shows it, and from which `text_offset` counts.
struct PromptText {
  std::string text;
  bool is_spelt_from_tokens = false;
  size_t added_tokens = 0;  ///< Those before the text, such as BOS.
  int64_t characters = 0;
};

class CompletionWriter final : public EnvelopeWriter {
 public:
  CompletionWriter(ReplyOptions options, const Model& model, const Task& task)
      : EnvelopeWriter(std::move(options), model),
        skips_special_tokens_(task.request.skip_special_tokens) {
    if (!options_.echoes && !options_.logprobs) return;
    const Request& request = task.request;
    for (const Prompt& prompt : task.prompts) {
      PromptText& shown = texts_.emplace_back();
      const auto* text = std::get_if<std::string>(&prompt);
      shown.is_spelt_from_tokens = text == nullptr || request.truncate_prompt_tokens;
      if (!shown.is_spelt_from_tokens) shown.text = *text;
    }
    if (request.add_special_tokens.value_or(true)) added_ = tokenizer().tokenize("");
  }

  size_t begin(const std::vector<std::span<const Token>>& prompts) override {
    EnvelopeWriter::begin(prompts);
    size_t bytes = 0;
    for (size_t i = 0; i < texts_.size(); ++i) {
      PromptText& shown = texts_[i];
      if (!shown.is_spelt_from_tokens) {
        shown.added_tokens = std::ranges::mismatch(added_, prompts[i]).in1 - added_.begin();
      } else {
        shown.text = tokenizer().detokenize(prompts[i], /*skip_special_tokens=*/false);
      }
      shown.characters = count_characters(shown.text);
      bytes += shown.text.size() * (options_.echoes ? options_.choices : 1);
      require_reply_size(bytes);
    }
    if (!options_.has_token_ids) return bytes;
    for (const std::span<const Token> prompt : prompts) {
      bytes += prompt.size_bytes() * options_.choices;
    }
    return bytes;
  }

  Json whole(const Outcome& outcome) override {
    Json choices = Json::array();
    write_whole_choices(outcome, [&](const Json& choice) { choices.push(choice); });
    return with_usage(kKind, choices, outcome);
  }

  std::vector<Json> part(size_t prompt, const Delta& delta) override {
    count_tokens(delta);
    if (scores_prompt() || (!shows(delta) && !delta.finish_reason)) return {};
    return {chunk(kKind, write(prompt, delta, {}))};
  }

  std::vector<Json> progress(const PromptProgress& so_far) override {
    return {progress_chunk(kKind, so_far)};
  }

  std::vector<Json> end(const Outcome& outcome) override {
    std::vector<Json> events;
    // The prompt's logprobs go first, and the engine gives them only with the result.
    if (scores_prompt()) {
      size_t bytes = 0;
      write_whole_choices(outcome, [&](const Json& choice) {
        require_reply_size(bytes += choice.text().size());
        events.push_back(chunk(kKind, choice));
      });
    }
    if (options_.ends_with_usage) events.push_back(with_usage(kKind, Json::array(), outcome));
    return events;
  }

 private:
  static constexpr const char* kKind = "text_completion";

  [[nodiscard]] const Tokenizer& tokenizer() const { return logprobs_.tokenizer; }
  [[nodiscard]] bool scores_prompt() const { return options_.echoes && options_.logprobs; }

  void write_whole_choices(const Outcome& outcome, const std::function<void(const Json&)>& take) {
    for (size_t prompt = 0; prompt < outcome.results.size(); ++prompt) {
      const Result& result = outcome.results[prompt];
      for (const Delta& all : shown_choices(result)) take(write(prompt, all, result));
    }
  }

  /// One choice of a reply or an event. Only the prompt's logprobs are read from `scored`.
  Json write(size_t prompt, const Delta& delta, const Result& scored) {
    const size_t index = prompt * options_.choices + delta.index;
    const auto [entry, is_first] =
        offsets_.try_emplace(index, texts_.empty() ? 0 : texts_[prompt].characters);
    Json logprobs;
    if (options_.logprobs) {
      LogprobColumns columns;
      if (scores_prompt()) add_prompt(prompt, scored, columns);
      add_output(delta, entry->second, columns);
      logprobs = columns.json();
    }
    const std::string echo = is_first && options_.echoes ? texts_[prompt].text : "";
    Json choice = choice_json(index, "text", echo + delta.text, logprobs, delta);
    if (is_first) describe_prompt(prompt, scored, choice);
    return choice;
  }

  void add_prompt(size_t prompt, const Result& scored, LogprobColumns& columns) const {
    const std::span<const Token> tokens = prompts_[prompt];
    const PromptText& shown = texts_[prompt];
    const std::vector<int64_t> offsets =
        text_offsets(shown.text, tokens, shown.added_tokens, tokenizer());
    for (size_t i = 0; i < scored.prompt_logprobs.size(); ++i) {
      Json logprob;
      Json likeliest;
      if (const std::optional<float> score = scored.prompt_logprobs[i]) {
        logprob = logprob_json(*score);
        likeliest = logprobs_.by_spelling(scored.prompt_top_logprobs, i, {tokens[i], *score});
      }
      columns.add(logprobs_.spell(tokens[i]), logprob, likeliest, offsets[i]);
    }
  }

  void add_output(const Delta& delta, int64_t& offset, LogprobColumns& columns) const {
    for (size_t i = 0; i < delta.logprobs.size(); ++i) {
      const Token token = delta.tokens[i];
      columns.add(logprobs_.spell(token), logprob_json(delta.logprobs[i]),
                  logprobs_.by_spelling(delta.top_logprobs, i, {token, delta.logprobs[i]}), offset);
      offset += count_characters(skips_special_tokens_ ? tokenizer().token_bytes(token)
                                                       : tokenizer().token_spelling(token));
    }
  }

  bool skips_special_tokens_;
  std::vector<PromptText> texts_;      // empty if the reply needs none
  std::vector<Token> added_;           // what the tokenizer puts around a text
  std::map<size_t, int64_t> offsets_;  // by choice: the characters so far, the prompt's included
};

/// llama.cpp's form of one prompt: ids and texts together. A text that starts it gets BOS.
std::vector<Token> read_mixed_prompt(const JsonView& list, bool add_special_tokens,
                                     const Tokenizer& tokenizer) {
  std::vector<Token> tokens;
  for (size_t i = 0; i < list.size(); ++i) {
    const JsonView item = list.item(i);
    if (item.is(JsonView::Kind::string)) {
      std::ranges::copy(
          tokenizer.tokenize(item.as<std::string_view>(), i == 0 && add_special_tokens),
          std::back_inserter(tokens));
    } else {
      tokens.push_back(item.as<Token>());
    }
  }
  return tokens;
}

/// The key holds a text, a list of token ids, or a list of either.
std::vector<Prompt> take_prompts(Fields& fields, const Tokenizer& tokenizer) {
  const std::optional<JsonView> given = fields.take("prompt");
  if (!given) fields.fail("prompt", "is missing");
  const boost::json::array* list = given->raw().if_array();
  const bool several = list != nullptr && !list->empty() &&
                       std::ranges::none_of(*list, &boost::json::value::is_number);
  const bool add_special_tokens = !fields.holds("add_special_tokens", false);
  std::vector<Prompt> prompts;
  for (const JsonView& prompt : several ? items_of(*given) : std::vector{*given}) {
    if (prompt.is(JsonView::Kind::array)) {
      prompts.emplace_back(read_mixed_prompt(prompt, add_special_tokens, tokenizer));
    } else {
      prompts.emplace_back(prompt.as<std::string>());
    }
  }
  return prompts;
}

TaskOrReply read_completion(Fields fields, const Model& model) {
  if (fields.has("messages")) fields.fail("messages", "belongs to /v1/chat/completions");
  Task task;
  task.prompts = take_prompts(fields, model.engine.tokenizer());
  fields.set("prompt", "");  // cria's parser asks for one

  ReplyOptions options = read_shared(fields, model, "cmpl", task);
  const int64_t count = std::ssize(task.prompts);
  const int64_t most = std::min(model.max_queue, kMaxChoices / std::max(options.choices, 1));
  if (count > 1 && count > most) {
    fields.fail("prompt", fmt::format("holds {} prompts; with this many choices, the most is {}",
                                      count, most));
  }
  task.writer = std::make_unique<CompletionWriter>(std::move(options), model, task);
  return task;
}

const AddRoute kCompletions({.method = "POST", .path = "/v1/completions", .read = read_completion});

}  // namespace
}  // namespace cria::server::openai
