#pragma once

// A chat model with no weights: a test says which tokens it writes.

#include <algorithm>
#include <fstream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include "engine/decoding/constraint.h"
#include "engine/output/choice_writer.h"
#include "engine/request/chat.h"
#include "engine/request/job.h"

namespace cria::testing {

inline std::string text_of_file(const std::filesystem::path& path) {
  return (std::ostringstream() << std::ifstream(path).rdbuf()).str();
}

/// Ids below 256 are the bytes. Texts are encoded as those and the special tokens, never as pieces.
class PieceTokenizer final : public tokenizer::Tokenizer {
 public:
  PieceTokenizer() {
    for (int byte = 0; byte < 256; ++byte) piece(std::string(1, static_cast<char>(byte)));
  }

  Token piece(const std::string& bytes) { return add(bytes, pieces_); }
  Token special(const std::string& spelling) { return add(spelling, specials_); }

  [[nodiscard]] std::vector<Token> encode(std::string_view text, bool) const override {
    std::vector<Token> tokens;
    for (; !text.empty(); text.remove_prefix(spelling(tokens.back()).size())) {
      const auto starts_text = [&](const auto& entry) { return text.starts_with(entry.first); };
      const auto found = text.find_first_of("<[") == 0
                             ? std::ranges::find_if(specials_, starts_text)
                             : specials_.end();
      tokens.push_back(found != specials_.end() ? found->second : text.front() & 0xFF);
    }
    return tokens;
  }
  [[nodiscard]] Token size() const override { return static_cast<Token>(spellings_.size()); }
  [[nodiscard]] bool contains(Token id) const override { return id < size(); }
  [[nodiscard]] bool adds_leading_space() const override { return false; }
  [[nodiscard]] bool is_special(Token id) const override { return is_special_[id]; }
  [[nodiscard]] std::string_view spelling(Token id) const override { return spellings_[id]; }
  [[nodiscard]] std::string_view bytes(Token id) const override {
    return is_special(id) ? "" : spelling(id);
  }

 private:
  Token add(const std::string& spelling, std::map<std::string, Token>& known) {
    const auto [found, is_new] = known.try_emplace(spelling, size());
    if (!is_new) return found->second;
    spellings_.push_back(spelling);
    is_special_.push_back(&known == &specials_);
    return found->second;
  }

  std::vector<std::string> spellings_;
  std::vector<bool> is_special_;
  std::map<std::string, Token> pieces_;
  std::map<std::string, Token> specials_;
};

/// The tokenizer and the end tokens may change until the first `plan`.
class ScriptedChat {
 public:
  explicit ScriptedChat(const std::string& source)
      : chat_template({.templates = {{"default", {"the template", source}}},
                       .special_tokens = {{"bos_token", "<s>"}, {"eos_token", "</s>"}}}) {}

  void add_end(const std::string& spelling) {
    generation_.eos_tokens.push_back(tokenizer.special(spelling));
    std::ranges::sort(generation_.eos_tokens);
  }

  [[nodiscard]] std::string render(const Request& request) const {
    return render_chat(&chat_template, tokenizer, request).text;
  }

  struct Plan {
    Job job;
    grammar::CompiledPtr compiled;
  };

  Plan plan(const Request& request) {
    if (!store_) store_.emplace(tokenizer, tokenizer.size(), grammar::Store::Limits());
    Plan plan{make_job(request, context())};
    if (plan.job.grammar) plan.compiled = store_->compile(plan.job.grammar);
    return plan;
  }

  JobContext context() {
    return {.tokenizer = tokenizer,
            .generation = generation_,
            .vocab_size = tokenizer.size(),
            .max_context = 1 << 20,
            .chat_template = &chat_template,
            .grammars = &*store_};
  }

  PieceTokenizer tokenizer;
  const chat::ChatTemplate chat_template;

 private:
  GenerationConfig generation_;
  std::optional<grammar::Store> store_;
};

/// One choice, which goes through its masks and its writer as a sequence's does.
class ScriptedReply {
 public:
  ScriptedReply(ScriptedChat& chat, const ScriptedChat::Plan& plan)
      : mask_(mask_words(chat.tokenizer.size())),
        constraint_(plan.job, chat.tokenizer, plan.compiled.get()),
        writer_(plan.job, 0, chat.context(), plan.compiled.get()) {}

  void write_mask() { constraint_.write_masks({}, mask_, ThreadClock::time_point::max()); }
  [[nodiscard]] bool allows(Token token) const {
    return (mask_[token / 32] >> token % 32 & 1) != 0;
  }

  /// Whether or not the mask allows it.
  void push(Token token) {
    Delta delta;
    writer_.push({token, 0}, {}, delta);
    if (delta.finish_reason == FinishReason::stop)
      delta.finish_reason = constraint_.judge_stop(token, writer_.cut_at());
    constraint_.push(token);
    add(delta);
  }

  void cut_short() {
    Delta delta;
    if (!is_over) writer_.finish(FinishReason::length, delta);
    add(delta);
  }

  Choice choice;
  bool is_over = false;

 private:
  void add(const Delta& delta) {
    choice.text += delta.text;
    choice.reasoning += delta.reasoning;
    choice.reasoning_tokens += delta.reasoning_tokens;
    for (const ToolCall& call : delta.tool_calls) choice.tool_calls.push_back(call);
    choice.finish_reason = delta.finish_reason.value_or(choice.finish_reason);
    is_over |= delta.finish_reason.has_value();
  }

  std::vector<uint32_t> mask_;
  Constraint constraint_;
  ChoiceWriter writer_;
};

}  // namespace cria::testing
