#include <boost/json/value.hpp>

#include <functional>
#include <utility>

#include "cria/json.h"
#include "engine/base/error_json.h"
#include "engine/base/errors.h"
#include "engine/base/json_writer.h"

namespace cria::json {
namespace {

// An object's keys come out in the order in which they are added.
using Object = boost::json::object;
using Array = boost::json::array;
using Value = boost::json::value;

template <class Item, class Convert>
Array to_array(const std::vector<Item>& items, const Convert& convert) {
  Array array;
  array.reserve(items.size());
  for (const Item& item : items) array.emplace_back(convert(item));
  return array;
}

Array to_array(const std::vector<Token>& tokens) { return to_array(tokens, std::identity()); }

/// The likeliest tokens at one position.
Array likeliest_to_array(const std::vector<TokenLogprob>& likeliest) {
  return to_array(likeliest, [](const TokenLogprob& entry) {
    return Object{{"token", entry.token}, {"logprob", with_float_digits(entry.logprob)}};
  });
}

/// Adds to `out` what a `Choice` and a `Delta` have in common.
template <class Output>
Object with_output(const Output& output, Object out) {
  out["text"] = output.text;
  out["tokens"] = to_array(output.tokens);
  const std::optional<FinishReason> reason = output.finish_reason;
  out["finish_reason"] = reason ? Value(to_string(*reason)) : Value();
  if (output.stop_string) out["stop_string"] = *output.stop_string;
  if (output.reasoning_tokens > 0 || !output.reasoning.empty()) {
    out["reasoning"] = output.reasoning;
    out["reasoning_tokens"] = output.reasoning_tokens;
  }
  if (!output.tool_calls.empty()) {
    out["tool_calls"] = to_array(output.tool_calls, [](const ToolCall& call) {
      return Object{{"id", call.id}, {"name", call.name}, {"arguments", call.arguments}};
    });
  }
  if (output.score) out["score"] = with_float_digits(*output.score);
  if (!output.logprobs.empty()) out["logprobs"] = to_array(output.logprobs, with_float_digits);
  if (!output.top_logprobs.empty()) {
    out["top_logprobs"] = to_array(output.top_logprobs, likeliest_to_array);
  }
  return out;
}

Object embedding_to_object(const EmbeddingInfo& info) {
  Object out{
      {"dimensions", info.dimensions}, {"pooling", info.pooling}, {"normalize", info.normalize}};
  Object& prompts = out["prompts"].emplace_object();
  for (const auto& [name, text] : info.prompts) prompts[name] = text;
  if (info.default_prompt_name) out["default_prompt_name"] = *info.default_prompt_name;
  return out;
}

Object info_to_object(const ModelInfo& info) {
  Object sampling;
  const auto add = [&](const char* key, const auto& value) {
    if (value) sampling[key] = *value;
  };
  add("temperature", info.sampling.temperature);
  add("top_k", info.sampling.top_k);
  add("top_p", info.sampling.top_p);
  add("min_p", info.sampling.min_p);
  add("repetition_penalty", info.sampling.repetition_penalty);
  add("frequency_penalty", info.sampling.frequency_penalty);
  add("presence_penalty", info.sampling.presence_penalty);
  add("penalty_window", info.sampling.penalty_window);
  add("no_repeat_ngram_size", info.sampling.no_repeat_ngram_size);
  Object out{{"architecture", info.architecture},
             {"parameters", info.parameters},
             {"layers", info.layers},
             {"vocab_size", info.vocab_size},
             {"eos_tokens", to_array(info.eos_tokens)},
             {"device", info.device},
             {"device_name", info.device_name},
             {"dtype", info.dtype},
             {"max_context", info.max_context},
             {"kv_tokens", info.kv_tokens},
             {"kv_dtype", info.kv_dtype},
             {"weight_bytes", info.weight_bytes},
             {"cache_bytes", info.cache_bytes},
             {"working_bytes", info.working_bytes},
             {"sampling", sampling},
             {"has_max_tokens", info.has_max_tokens},
             {"file_format", info.file_format},
             {"weight_formats", to_array(info.weight_formats, std::identity())},
             {"cache_bytes_per_token", info.cache_bytes_per_token},
             {"offloaded_bytes", info.offloaded_bytes},
             {"bus_tokens_per_second", info.bus_tokens_per_second}};
  if (info.embedding) out["embedding"] = embedding_to_object(*info.embedding);
  return out;
}

}  // namespace

std::string format(const Result& result, std::string_view id) {
  if (result.error) return format(*result.error, id);
  return throwing_only_errors([&] {
    Object out;
    if (!result.choices.empty()) {
      out["choices"] =
          to_array(result.choices, [](const Choice& choice) { return with_output(choice, {}); });
    }
    out["seed"] = result.seed;
    out["prompt_tokens"] = result.prompt_tokens;
    out["cached_tokens"] = result.cached_tokens;
    if (result.dropped_messages > 0) out["dropped_messages"] = result.dropped_messages;
    if (!result.prompt_logprobs.empty()) {
      out["prompt_logprobs"] = to_array(result.prompt_logprobs, [](std::optional<float> logprob) {
        return logprob ? Value(with_float_digits(*logprob)) : Value();
      });
    }
    if (!result.prompt_top_logprobs.empty()) {
      out["prompt_top_logprobs"] = to_array(result.prompt_top_logprobs, likeliest_to_array);
    }
    out["timings"] =
        Object{{"queue_seconds", with_float_digits(result.timings.queue_seconds)},
               {"first_token_seconds", with_float_digits(result.timings.first_token_seconds)},
               {"total_seconds", with_float_digits(result.timings.total_seconds)}};
    return write_with_id(id, std::move(out));
  });
}

std::string format(const Error& error, std::string_view id) {
  return throwing_only_errors([&] { return write_error(error, id); });
}

std::string format(const Delta& delta, std::string_view id) {
  return throwing_only_errors([&] {
    Object out;
    out["index"] = delta.index;
    if (const auto& progress = delta.prompt_progress)
      out["prompt_progress"] = Object{{"done", progress->done}, {"total", progress->total}};
    return write_with_id(id, with_output(delta, std::move(out)));
  });
}

std::string format(const Embeddings& embeddings, std::string_view id) {
  return throwing_only_errors([&] {
    Object out;
    out["vectors"] = to_array(embeddings.vectors, [](const std::vector<float>& vector) {
      return to_array(vector, with_float_digits);
    });
    out["truncated"] = to_array(embeddings.truncated);
    out["prompt_tokens"] = embeddings.prompt_tokens;
    out["cached_tokens"] = embeddings.cached_tokens;
    return write_with_id(id, std::move(out));
  });
}

std::string format(const RenderedChat& chat) {
  return throwing_only_errors(
      [&] { return write_json(Object{{"text", chat.text}, {"tokens", to_array(chat.tokens)}}); });
}

std::string format(const Explanation& explanation) {
  const auto candidate_to_object = [](const Explanation::Candidate& one) {
    return Object{{"token", one.token},
                  {"model_probability", one.model_probability},
                  {"probability", one.probability},
                  {"draw_probability", one.draw_probability},
                  {"cut_by", one.cut_by ? Value(to_string(*one.cut_by)) : Value()}};
  };
  const auto stage_to_object = [](const Explanation::Stage& stage) {
    return Object{{"filter", to_string(stage.filter)},
                  {"setting", stage.setting},
                  {"tokens_cut", stage.tokens_cut},
                  {"mass_cut", stage.mass_cut}};
  };
  return write_json(Object{{"candidates", to_array(explanation.candidates, candidate_to_object)},
                           {"stages", to_array(explanation.stages, stage_to_object)},
                           {"temperature", explanation.temperature},
                           {"tokens_kept", explanation.tokens_kept},
                           {"chosen", explanation.chosen}});
}

std::string format(const ModelInfo& info) {
  Object out = info_to_object(info);
  out["has_reasoning"] = info.has_reasoning;
  out["has_suffix"] = info.has_suffix;
  return write_json(out);
}

std::string format(const Estimate& estimate) {
  Object out = info_to_object(estimate.info);
  out["model_context"] = estimate.model_context;
  out["fits"] = estimate.fits;
  if (!estimate.fits) out["problem"] = estimate.problem;
  out["notices"] = to_array(estimate.notices, std::identity());
  return write_json(out);
}

std::string format(const Statistics& statistics) {
  return write_json(Object{{"running_sequences", statistics.running_sequences},
                           {"waiting_sequences", statistics.waiting_sequences},
                           {"kv_tokens_in_use", statistics.kv_tokens_in_use},
                           {"prompt_tokens", statistics.prompt_tokens},
                           {"cached_tokens", statistics.cached_tokens},
                           {"generated_tokens", statistics.generated_tokens},
                           {"preemptions", statistics.preemptions},
                           {"steps", statistics.steps},
                           {"step_seconds", statistics.step_seconds},
                           {"decode_steps", statistics.decode_steps},
                           {"decode_tokens", statistics.decode_tokens},
                           {"decode_seconds", statistics.decode_seconds},
                           {"graph_launches", statistics.graph_launches},
                           {"bytes_to_host", statistics.bytes_to_host},
                           {"device_allocations", statistics.device_allocations},
                           {"drafted_tokens", statistics.drafted_tokens},
                           {"accepted_tokens", statistics.accepted_tokens}});
}

std::string format(const Status& status) {
  Object out{{"ok", status.ok()}, {"unfinished_requests", status.unfinished_requests}};
  if (status.error) out["error"] = to_object(*status.error);
  return write_json(std::move(out));
}

}  // namespace cria::json
