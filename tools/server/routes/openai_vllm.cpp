// The keys that vLLM adds to OpenAI's API, other than those that cria has by the same name and
// those that only shape the reply.

#include <cctype>

#include "tools/server/routes/openai.h"

namespace cria::server::openai {
namespace {

/// A pattern that matches exactly these texts.
std::string pattern_of_choices(const JsonView& choices) {
  if (choices.size() == 0) choices.reject("must be an array of one or more strings");
  std::string pattern;
  for (const JsonView& choice : items_of(choices)) {
    for (const unsigned char byte : choice.as<std::string_view>()) {
      if (byte >= 0x80 || byte == ' ' || std::isalnum(byte) != 0) {
        pattern += static_cast<char>(byte);
      } else {
        pattern += fmt::format("\\x{:02x}", byte);
      }
    }
    pattern += '|';
  }
  pattern.pop_back();
  return pattern;
}

void translate_structured_outputs(Fields& fields) {
  Fields given = fields.take_object("structured_outputs");
  // Each was once a key of its own, such as guided_json.
  const auto translate = [&](const std::string& name, const char* key, const auto& convert) {
    if (const std::optional<JsonView> value = given.take(name)) {
      fields.translate("structured_outputs", key, convert(*value));
    }
    const std::string old_name = "guided_" + name;
    if (fields.holds(old_name, "")) fields.take(old_name);
    if (const std::optional<JsonView> value = fields.take(old_name)) {
      fields.translate(old_name, key, convert(*value));
    }
  };
  translate("json", "json_schema", std::identity());
  translate("regex", "regex", std::identity());
  translate("grammar", "grammar", std::identity());
  translate("choice", "regex", pattern_of_choices);
  if (given.take<bool>("json_object").value_or(false)) ask_for_json(fields, "structured_outputs");
  // cria's JSON has no runs of white space, and only the keys that a schema asks for.
  given.ignore({"disable_any_whitespace", "disable_additional_properties", "disable_fallback"});
  given.refuse("whitespace_pattern");
  given.refuse("structural_tag");
  given.refuse_the_rest();
  fields.ignore({"guided_decoding_backend"});
}

void translate_beam_search(Fields& fields) {
  if (fields.take<bool>("use_beam_search").value_or(false)) {
    const std::optional<JsonView> best_of = fields.take("best_of");
    const std::optional<JsonView> width = best_of ? best_of : fields.peek("n");
    fields.translate("use_beam_search", "num_beams", width ? width->as<int>() : 1);
    // vLLM's search has no use for them either. One beam is the greedy choice.
    fields.ignore({"top_k", "top_p", "min_p"});
    fields.set("temperature", 0);
    if (width && width->as<int>() > 1) return;
  } else if (fields.has("num_beams") && !fields.holds("num_beams", 1)) {
    return;
  }
  fields.ignore({"length_penalty", "early_stopping"});
}

}  // namespace

void translate_vllm_keys(Fields& fields) {
  translate_structured_outputs(fields);
  translate_beam_search(fields);
  // cria puts no space between special tokens, and sends each token as it comes.
  fields.ignore({"spaces_between_special_tokens", "stream_interval"});
  // About routing, media, and endpoints that only render a prompt.
  fields.ignore({"session_id", "media_io_kwargs", "mm_processor_kwargs", "return_mm_kwargs",
                 "return_token_offsets", "routed_experts_prompt_start"});
  for (const char* key :
       {"chat_template", "ec_transfer_params", "guided_whitespace_pattern", "kv_transfer_params",
        "logits_processors", "logprob_token_ids", "prompt_embeds", "repetition_detection",
        "structural_tag", "vllm_xargs"}) {
    fields.refuse(key);
  }
  fields.refuse("watermarking", {false});
  fields.refuse("thinking_token_budget", {-1});
}

}  // namespace cria::server::openai
