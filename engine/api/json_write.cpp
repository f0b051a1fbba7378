#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <charconv>

#include "cria/json.h"
#include "engine/base/errors.h"
#include "engine/base/json_object.h"

namespace cria::json {
namespace {

// Ordered, so that keys come out as written here.
using Json = nlohmann::ordered_json;

/// The double that prints as the float's own shortest digits, and so reads back as that float.
double shortest(float value) {
  const std::string digits = fmt::format("{}", value);
  double wide = value;
  std::from_chars(digits.data(), digits.data() + digits.size(), wide);
  return wide;
}

void add_likeliest(const std::vector<std::vector<TokenLogprob>>& positions, const char* key,
                   Json& out) {
  for (const std::vector<TokenLogprob>& likeliest : positions) {
    Json& entries = out[key].emplace_back(Json::array());
    for (const TokenLogprob& entry : likeliest) {
      entries.push_back({{"token", entry.token}, {"logprob", shortest(entry.logprob)}});
    }
  }
}

/// For a `Choice` or a `Delta`.
template <class Output>
Json with_output(const Output& choice, Json out) {
  out["text"] = choice.text;
  out["tokens"] = choice.tokens;
  const std::optional<FinishReason> reason = choice.finish_reason;
  out["finish_reason"] = reason ? Json(to_string(*reason)) : Json();
  if (choice.score) out["score"] = shortest(*choice.score);
  for (const float logprob : choice.logprobs) out["logprobs"].push_back(shortest(logprob));
  add_likeliest(choice.top_logprobs, "top_logprobs", out);
  return out;
}

/// A message may quote a path or a request that is not UTF-8.
std::string to_line(const Json& value) {
  return value.dump(-1, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

/// The id goes in as text, since parsing it would round a long number. `object` is not empty.
std::string to_line(std::string_view id, const Json& object) {
  if (id.empty()) return to_line(object);
  // The parser would skip a byte-order mark, and take a NUL for the end of the text.
  if (id.front() == '\xEF' || id.find('\0') != std::string_view::npos || !Json::accept(id)) {
    throw Error(ErrorCode::invalid_request, "id is not JSON text");
  }
  return to_line(object).insert(1, fmt::format(R"("id":{},)", compact_json(id)));
}

}  // namespace

std::string format(const Result& result, std::string_view id) {
  if (result.error) return format(*result.error, id);
  return throwing_only_errors([&] {
    Json out = Json::object();
    for (const Choice& choice : result.choices)
      out["choices"].push_back(with_output(choice, Json::object()));
    out["seed"] = result.seed;
    out["prompt_tokens"] = result.prompt_tokens;
    out["cached_tokens"] = result.cached_tokens;
    for (const std::optional<float>& logprob : result.prompt_logprobs) {
      out["prompt_logprobs"].push_back(logprob ? Json(shortest(*logprob)) : Json());
    }
    add_likeliest(result.prompt_top_logprobs, "prompt_top_logprobs", out);
    return to_line(id, out);
  });
}

std::string format(const Error& error, std::string_view id) {
  return throwing_only_errors([&] {
    Json out = Json::object();
    out["error"] = {{"code", to_string(error.code())}, {"message", error.what()}};
    return to_line(id, out);
  });
}

std::string format(const Delta& delta, std::string_view id) {
  return throwing_only_errors([&] {
    Json out = Json::object();
    out["index"] = delta.index;
    return to_line(id, with_output(delta, std::move(out)));
  });
}

std::string format(const RenderedChat& chat) {
  return throwing_only_errors(
      [&] { return to_line({{"text", chat.text}, {"tokens", chat.tokens}}); });
}

std::string format(const ModelInfo& info) {
  Json sampling = Json::object();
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
  add("no_repeat_ngram_size", info.sampling.no_repeat_ngram_size);
  return to_line({{"architecture", info.architecture},
                  {"parameters", info.parameters},
                  {"layers", info.layers},
                  {"vocab_size", info.vocab_size},
                  {"eos_tokens", info.eos_tokens},
                  {"device", info.device},
                  {"device_name", info.device_name},
                  {"dtype", info.dtype},
                  {"max_context", info.max_context},
                  {"kv_tokens", info.kv_tokens},
                  {"weight_bytes", info.weight_bytes},
                  {"cache_bytes", info.cache_bytes},
                  {"working_bytes", info.working_bytes},
                  {"sampling", sampling},
                  {"states_length", info.states_length}});
}

std::string format(const Statistics& statistics) {
  return to_line({{"running_sequences", statistics.running_sequences},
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
  Json out = {{"ok", status.ok()}, {"unfinished_requests", status.unfinished_requests}};
  if (status.failure) out["error"] = Json::parse(format(*status.failure))["error"];
  return to_line(out);
}

}  // namespace cria::json
