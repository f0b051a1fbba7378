#pragma once

namespace cria::json {

/// A field that holds JSON text, which a request in JSON has as a value.
template <class Field>
struct Embedded {
  Field& field;
};

template <class Field>
Embedded(Field&) -> Embedded<Field>;

/// Calls `visit(key, field)` for each key of a request, which may be const.
template <class AnyRequest, class Visit>
void for_each_key(AnyRequest& request, const Visit& visit) {
  visit("prompt", request.prompt);
  visit("messages", request.messages);
  visit("chat_template_kwargs", Embedded{request.chat_template_kwargs});
  visit("max_tokens", request.max_tokens);
  visit("min_tokens", request.min_tokens);
  visit("stop", request.stop);
  visit("ignore_eos", request.ignore_eos);
  visit("n", request.n);
  visit("logprobs", request.logprobs);
  visit("echo", request.echo);
  visit("num_beams", request.num_beams);
  visit("length_penalty", request.length_penalty);
  visit("early_stopping", request.early_stopping);
  visit("json_schema", Embedded{request.json_schema});
  visit("regex", request.regex);
  visit("grammar", request.grammar);
  visit("cache_salt", request.cache_salt);
  visit("cache_prompt", request.cache_prompt);
  visit("add_special_tokens", request.add_special_tokens);
  visit("truncate_prompt_tokens", request.truncate_prompt_tokens);
  visit("truncation_side", request.truncation_side);
  visit("stop_token_ids", request.stop_token_ids);
  visit("allowed_token_ids", request.allowed_token_ids);
  visit("bad_words", request.bad_words);
  visit("include_stop_str_in_output", request.include_stop_str_in_output);
  visit("skip_special_tokens", request.skip_special_tokens);
  visit("drop_leading_space", request.drop_leading_space);
  visit("continuations", request.continuations);
  visit("continue_final_message", request.continue_final_message);
  visit("suffix", request.suffix);
  visit("tools", request.tools);
  visit("tool_choice", request.tool_choice);
  visit("parallel_tool_calls", request.parallel_tool_calls);
  visit("max_reasoning_tokens", request.max_reasoning_tokens);
  visit("truncate_messages", request.truncate_messages);
  visit("priority", request.priority);
  visit("report_progress", request.report_progress);

  auto& sampling = request.sampling;
  visit("temperature", sampling.temperature);
  visit("top_k", sampling.top_k);
  visit("top_p", sampling.top_p);
  visit("min_p", sampling.min_p);
  visit("temperature_last", sampling.temperature_last);
  visit("repetition_penalty", sampling.repetition_penalty);
  visit("frequency_penalty", sampling.frequency_penalty);
  visit("presence_penalty", sampling.presence_penalty);
  visit("penalty_window", sampling.penalty_window);
  visit("no_repeat_ngram_size", sampling.no_repeat_ngram_size);
  visit("logit_bias", sampling.logit_bias);
  visit("seed", sampling.seed);
}

}  // namespace cria::json
