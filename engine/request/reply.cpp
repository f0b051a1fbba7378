#include "engine/request/reply.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "engine/request/request_checks.h"
#include "engine/request/text.h"
#include "engine/request/tools.h"
#include "tokenizer/chat/chat_template.h"
#include "tokenizer/chat/plain_tools.h"
#include "tokenizer/chat/tags.h"

namespace cria {
namespace {

using grammar::Frame;
using grammar::Syntax;

grammar::Source answer_of(const Request& request) {
  if (request.json_schema.has_value() + request.regex.has_value() + request.grammar.has_value() >
      1) {
    refuse(request.grammar ? "grammar" : "regex",
           "a request takes only one of json_schema, regex and grammar");
  }
  if (request.json_schema) return {request.cache_salt, Syntax::json_schema, *request.json_schema};
  if (request.regex) return {request.cache_salt, Syntax::regex, *request.regex};
  if (request.grammar) return {request.cache_salt, Syntax::gbnf, *request.grammar};
  return {request.cache_salt, Syntax::none};
}

/// Puts a mark in place of each special token that a template's text spells.
void mark(std::string& text, const tokenizer::Tokenizer& tokenizer) {
  std::string plain = text;
  std::ranges::replace(plain, chat::kIdMark, '0');
  size_t at = 0;
  for (const Token token : tokenizer.encode(plain, false)) {
    const std::string special = grammar::mark_of(tokenizer, token);
    const size_t found =
        special.empty() ? std::string::npos : text.find(tokenizer.spelling(token), at);
    if (found == std::string::npos) continue;
    text.replace(found, tokenizer.spelling(token).size(), special);
    at = found + special.size();
  }
}

chat::CallSyntax marked(chat::CallSyntax syntax, const JobContext& context) {
  for (std::string* text :
       {&syntax.open, &syntax.after_name, &syntax.next, &syntax.close, &syntax.quote}) {
    mark(*text, context.tokenizer);
  }
  if (auto& parameters = syntax.parameters) {
    for (std::string* text : {&parameters->before_string, &parameters->before_other,
                              &parameters->after_value, &parameters->next, &parameters->none}) {
      mark(*text, context.tokenizer);
    }
  }
  // The output ends at such a token, which the parser therefore never sees.
  for (const Token token : context.generation.eos_tokens) {
    const std::string special = grammar::mark_of(context.tokenizer, token);
    if (!special.empty()) syntax.close = syntax.close.substr(0, syntax.close.find(special));
  }
  return syntax;
}

/// A tag says that a call follows. Without one, as in bare JSON, it takes a tool's name to tell a
/// call from text.
std::vector<std::string> triggers_of(const chat::CallSyntax& syntax,
                                     const std::vector<grammar::ToolSchema>& tools) {
  const size_t tag = syntax.open.starts_with(grammar::kSpecialMark) ? grammar::kMarkSize
                                                                    : chat::tag_size(syntax.open);
  if (tag > 0) return {syntax.open.substr(0, tag)};
  const std::string_view after_name =
      std::string_view(syntax.after_name).substr(0, syntax.after_name.find_last_not_of(' ') + 1);
  if (syntax.parameters || after_name.empty() ||
      (syntax.open + syntax.after_name).find(chat::kIdMark) != std::string::npos) {
    return {syntax.open.substr(0, syntax.open.find(chat::kIdMark))};
  }
  std::vector<std::string> triggers;
  triggers.reserve(tools.size());
  for (const grammar::ToolSchema& tool : tools)
    triggers.push_back(syntax.open + tool.name + std::string(after_name));
  return triggers;
}

void plan_calls(const Request& request, const JobContext& context, grammar::Reply& reply,
                Job& job) {
  reply.tools = callable_tools(request);
  if (reply.tools.empty()) return;
  const chat::ToolSupport& support = context.chat_template->tools();
  Frame& frame = reply.frame;
  frame.calls = support.is_native() ? *support.calls : chat::plain_call_syntax();
  // cria's own prompt spells its tags as text.
  if (support.is_native() || support.asks_for_plain_calls)
    frame.calls = marked(frame.calls, context);
  frame.triggers = triggers_of(frame.calls, reply.tools);

  frame.requires_call = request.tool_choice.mode == ToolChoice::Mode::required;
  frame.ends_after_one_call = !request.parallel_tool_calls ||
                              (frame.requires_call && request.tool_choice.names.size() == 1) ||
                              (support.is_native() && support.takes_one_call);
  if (frame.ends_after_one_call) frame.calls.next.clear();

  // A stop string may spell one of the syntax's own tokens, without which no call could end.
  const chat::CallSyntax& calls = frame.calls;
  const std::string glue = calls.open + calls.after_name + calls.next + calls.close + calls.quote;
  std::erase_if(job.stop_tokens, [&](Token token) {
    const std::string special = grammar::mark_of(context.tokenizer, token);
    return !special.empty() && glue.find(special) != std::string::npos;
  });

  // A model may hand over to its tools with a token that its config does not list as an end.
  std::string handover = support.is_native() ? support.after_calls : "";
  mark(handover, context.tokenizer);
  if (handover.starts_with(grammar::kSpecialMark) && !request.ignore_eos) {
    const Token token = grammar::marked_token(handover);
    if (token < context.vocab_size) job.stop_tokens.push_back(token);
  }
  const std::string_view prompt(reinterpret_cast<const char*>(job.prompt.data()),
                                job.prompt.size() * sizeof(Token));
  job.call_id_seed = std::hash<std::string_view>()(prompt) ^ *job.options.seed;
}

void plan_reasoning(const Request& request, chat::ReplyStart start, const JobContext& context,
                    Frame& frame, Job& job) {
  const chat::ReasoningSupport& support = context.chat_template->reasoning();
  // Any model's reasoning is told apart, but a grammar makes room only for what is expected.
  const bool is_left_out =
      frame.is_bound && start == chat::ReplyStart::fresh && !support.is_expected;
  frame.start = is_left_out ? chat::ReplyStart::in_text : start;
  if (!frame.may_reason()) return;
  frame.reasoning = support.syntax;
  mark(frame.reasoning.open, context.tokenizer);
  mark(frame.reasoning.close, context.tokenizer);
  if (!request.max_reasoning_tokens) return;
  job.max_reasoning_tokens = *request.max_reasoning_tokens;
  job.reasoning_closer =
      encode_following(context.tokenizer, support.syntax.before_close + support.syntax.close,
                       "the end of reasoning", /*is_plain=*/false);
  std::erase_if(job.reasoning_closer, [&](Token token) { return token >= context.vocab_size; });
}

}  // namespace

void plan_reply(const Request& request, chat::ReplyStart start, const JobContext& context,
                Job& job) {
  require(request.max_reasoning_tokens.value_or(0) >= 0, "max_reasoning_tokens", "0 or more",
          request.max_reasoning_tokens.value_or(0));
  grammar::Source source = answer_of(request);
  grammar::Reply& reply = source.reply;
  if (request.messages.empty()) {
    if (request.max_reasoning_tokens)
      refuse("max_reasoning_tokens", "max_reasoning_tokens needs messages");
  } else if (request.continuations.empty()) {
    plan_calls(request, context, reply, job);
  }
  reply.frame.is_bound = source.syntax != Syntax::none || reply.frame.requires_call;
  if (!request.messages.empty()) plan_reasoning(request, start, context, reply.frame, job);
  if (reply.frame != Frame()) job.own_frame = std::make_shared<const Frame>(reply.frame);
  if (source.syntax == Syntax::none && reply.tools.empty()) return;
  // Where a free reply starts changes nothing in its grammar, so that every turn shares one.
  if (!job.is_bound() || !job.frame().may_reason()) {
    reply.frame.start = Frame().start;
    reply.frame.reasoning = {};
  }
  job.grammar = context.grammars->check(std::move(source));
}

}  // namespace cria
