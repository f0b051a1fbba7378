// The keys that llama.cpp's server adds to OpenAI's API, other than those that cria has by the same
// name.

#include <algorithm>
#include <array>
#include <cfloat>
#include <cmath>
#include <map>

#include "engine/base/parsing.h"
#include "tools/server/routes/openai.h"

namespace cria::server::openai {
namespace {

/// llama.cpp also takes a list of pairs, and a text in place of an id, for each of its tokens.
void translate_logit_bias(Fields& fields, const Tokenizer& tokenizer) {
  const std::optional<JsonView> given = fields.peek("logit_bias");
  if (!given) return;
  std::map<Token, double> biases;
  const auto add = [&](const std::vector<Token>& tokens, const JsonView& bias) {
    const double amount = bias.raw() == false ? -HUGE_VAL : bias.as<double>();
    for (const Token token : tokens) biases[token] = std::min(biases[token] + amount, DBL_MAX);
  };
  if (given->is(JsonView::Kind::array)) {
    for (const JsonView& pair : items_of(*given)) {
      if (pair.size() != 2 || !pair.is(JsonView::Kind::array)) pair.reject("must be like [42, -5]");
      const JsonView subject = pair.item(0);
      add(subject.is_number() ? std::vector{subject.as<Token>()}
                              : tokenizer.tokenize_plain(subject.as<std::string_view>()),
          pair.item(1));
    }
  } else {
    for (const auto& [key, bias] : members_of(*given)) {
      const std::optional<Token> id = parse_number<Token>(key);
      add(id ? std::vector{*id} : tokenizer.tokenize_plain(key), bias);
    }
  }
  Json by_id = Json::object();
  for (const auto& [token, bias] : biases) {
    by_id.add(std::to_string(token), bias == -HUGE_VAL ? Json(false) : Json(bias));
  }
  fields.set("logit_bias", std::move(by_id));
}

/// Of the samplers that cria has, the letters of those that are named. llama.cpp takes either.
std::string sampler_letters(const JsonView& samplers) {
  constexpr auto kLetters = std::to_array<std::pair<std::string_view, char>>({{"penalties", 'e'},
                                                                              {"top_k", 'k'},
                                                                              {"top-k", 'k'},
                                                                              {"top_p", 'p'},
                                                                              {"top-p", 'p'},
                                                                              {"nucleus", 'p'},
                                                                              {"min_p", 'm'},
                                                                              {"min-p", 'm'},
                                                                              {"temperature", 't'},
                                                                              {"temp", 't'}});
  std::string letters;
  if (samplers.is(JsonView::Kind::string)) {
    letters = samplers.as<std::string>();
    std::erase_if(letters, [](char c) {
      return std::string_view("ekpmt").find(c) == std::string_view::npos;
    });
    return letters;
  }
  for (const JsonView& sampler : items_of(samplers)) {
    for (const auto& [name, letter] : kLetters) {
      if (name == sampler.as<std::string_view>()) letters += letter;
    }
  }
  return letters;
}

/// `samplers` gives their order, and turns off those that it leaves out.
void translate_samplers(Fields& fields) {
  const std::optional<JsonView> samplers = fields.take("samplers");
  if (!samplers) return;
  const std::string letters = sampler_letters(*samplers);
  const auto has = [&](char letter) { return letters.find(letter) != std::string::npos; };
  const auto follows = [&](std::string order) {
    std::erase_if(order, std::not_fn(has));
    return order == letters;
  };
  // Top-k keeps the same tokens before the temperature as after it.
  if (!follows("etkpm") && !follows("ektpm")) {
    if (!follows("ekpmt")) {
      fields.fail("samplers",
                  "must have the order penalties, top_k, top_p, min_p, with temperature either "
                  "last or before top_p");
    }
    fields.translate("samplers", "temperature_last", true);
  }
  if (!has('e')) turn_penalties_off(fields);
  if (!has('k')) fields.set("top_k", 0);
  if (!has('p')) fields.set("top_p", 1);
  if (!has('m')) fields.set("min_p", 0);
  if (!has('t')) fields.set("temperature", 1);
}

/// Each is refused only if it is on. Its other settings then change nothing.
void refuse_missing_samplers(Fields& fields) {
  const auto number = [&](const char* key, double absent) {
    const std::optional<JsonView> value = fields.peek(key);
    return value ? value->as<double>() : absent;
  };
  const auto refuse_if = [&](bool is_on, const char* key, int off) {
    if (is_on) fields.refuse(key, {off});
    fields.take(key);
  };
  refuse_if(number("dry_penalty_last_n", 1) != 0, "dry_multiplier", 0);
  refuse_if(number("xtc_threshold", 0) <= 0.5, "xtc_probability", 0);
  refuse_if(number("adaptive_target", -1) >= 0, "adaptive_target", -1);
  refuse_if(number("min_keep", 0) > 1, "min_keep", 0);
  for (const char* key : {"typical_p", "typ_p", "tfs_z"}) refuse_if(number(key, 1) < 1, key, 1);
  for (const char* key :
       {"dynatemp_range", "mirostat", "n_indent", "t_max_predict_ms", "top_n_sigma"}) {
    refuse_if(number(key, 0) > 0, key, 0);
  }
  fields.ignore({"adaptive_decay", "dry_allowed_length", "dry_base", "dry_penalty_last_n",
                 "dry_sequence_breakers", "dynatemp_exponent", "mirostat_eta", "mirostat_tau",
                 "penalize_nl", "xtc_threshold"});
}

}  // namespace

void translate_llama_cpp_keys(Fields& fields, const Model& model) {
  fields.rename("n_cmpl", "n");
  if (const int likeliest = take_alternatives(fields, "n_probs").value_or(0); likeliest > 0) {
    fields.set("logprobs", likeliest);
  }
  if (fields.has("repeat_penalty") || fields.has("repeat_last_n")) translate_repeat_keys(fields);
  translate_logit_bias(fields, model.engine.tokenizer());
  translate_samplers(fields);
  refuse_missing_samplers(fields);
  fields.refuse("image_data");
  // About its slots, its cache and its speed.
  fields.ignore({"backend_sampling", "id_slot", "slot_id", "n_cache_reuse", "n_discard", "n_keep",
                 "speculative.n_max", "speculative.n_min", "speculative.p_min", "speculative.type",
                 "sse_ping_interval", "t_max_prompt_ms"});
  // Diagnostics, and what only its own endpoints or its parser of tool calls use.
  fields.ignore({"grammar_triggers", "parse_tool_calls", "preserved_tokens", "reasoning_control",
                 "response_fields", "return_progress", "return_tokens", "timings_per_token",
                 "verbose"});
  fields.refuse("lora");
  for (const char* key : {"grammar_lazy", "post_sampling_probs"}) fields.refuse(key, {false});
  // The others would leave reasoning in the text.
  if (model.capabilities.reasons) fields.refuse("reasoning_format", {"auto", "deepseek"});
  fields.ignore({"reasoning_format"});
  for (const char* key : {"reasoning_budget_tokens", "thinking_budget_tokens"}) {
    fields.refuse(key, {-1});
  }
}

}  // namespace cria::server::openai
