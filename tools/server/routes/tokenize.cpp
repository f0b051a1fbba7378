// vLLM and llama.cpp have these two paths in common. A request's keys tell whose shape it has, and
// a reply has the keys of both.

#include <algorithm>

#include "tools/server/routes/openai.h"

namespace cria::server {
namespace {

/// Puts around the tokens what the tokenizer puts around a text, such as BOS.
std::vector<Token> with_special_tokens(const std::vector<Token>& tokens,
                                       const Tokenizer& tokenizer) {
  std::vector<Token> all = tokenizer.tokenize("a");
  const auto text = std::ranges::search(all, tokenizer.tokenize("a", false));
  all.insert(all.erase(text.begin(), text.end()), tokens.begin(), tokens.end());
  return all;
}

std::vector<Token> take_chat_tokens(Fields& fields, const Tokenizer& tokenizer) {
  openai::translate_template_keys(fields);
  fields.ignore({"media_io_kwargs", "mm_processor_kwargs"});
  fields.refuse("chat_template");
  return tokenizer.render_chat(parse_rest(fields)).tokens;
}

std::vector<Token> take_text_tokens(Fields& fields, const Tokenizer& tokenizer) {
  const std::optional<std::string_view> text = fields.take<std::string_view>("prompt");
  if (!text) fields.fail("prompt", "is missing, and so are content and messages");
  const bool parses_special = fields.take<bool>("parse_special").value_or(true);
  fields.refuse_the_rest();
  return parses_special ? tokenizer.tokenize(*text, false) : tokenizer.tokenize_plain(*text);
}

/// llama.cpp's: a piece that is not whole characters is a list of its bytes.
Json pieces_json(const std::vector<Token>& tokens, const Tokenizer& tokenizer) {
  Json pieces = Json::array();
  for (const Token token : tokens) {
    const std::string_view piece = tokenizer.token_spelling(token);
    pieces.push(Json::object(
        {{"id", token}, {"piece", is_whole_characters(piece) ? piece : bytes_json(piece)}}));
  }
  return pieces;
}

TaskOrReply tokenize(Fields fields, const Model& model) {
  const Tokenizer& tokenizer = model.engine.tokenizer();
  fields.ignore({"model"});
  fields.rename("add_special", "add_special_tokens");
  const bool adds_special = fields.take<bool>("add_special_tokens").value_or(fields.has("prompt"));
  const bool has_pieces = fields.take<bool>("with_pieces").value_or(false);
  const bool has_spellings = fields.take<bool>("return_token_strs").value_or(false);
  fields.rename("content", "prompt");
  std::vector<Token> tokens = fields.has("messages") ? take_chat_tokens(fields, tokenizer)
                                                     : take_text_tokens(fields, tokenizer);
  if (adds_special) tokens = with_special_tokens(tokens, tokenizer);

  Json reply =
      Json::object({{"count", tokens.size()}, {"max_model_len", model.engine.info().max_context}});
  reply.add("tokens", has_pieces ? pieces_json(tokens, tokenizer) : ids_json(tokens));
  if (has_spellings) {
    Json spellings = Json::array();
    for (const Token token : tokens) spellings.push(LogprobWriter{tokenizer}.spell(token));
    reply.add("token_strs", spellings);
  }
  return reply;
}

TaskOrReply detokenize(Fields fields, const Model& model) {
  const Tokenizer& tokenizer = model.engine.tokenizer();
  fields.ignore({"model"});
  const std::optional<std::vector<Token>> tokens = fields.take<std::vector<Token>>("tokens");
  if (!tokens) fields.fail("tokens", "is missing");
  fields.refuse_the_rest();
  size_t bytes = 0;
  for (const Token token : *tokens) bytes += tokenizer.token_spelling(token).size();
  require_reply_size(2 * bytes);
  const Json text = tokenizer.detokenize(*tokens, /*skip_special_tokens=*/false);
  return Json::object().add("prompt", text).add("content", text);
}

const AddRoute kTokenize({.method = "POST", .path = "/tokenize", .read = tokenize});
const AddRoute kDetokenize({.method = "POST", .path = "/detokenize", .read = detokenize});

}  // namespace
}  // namespace cria::server
