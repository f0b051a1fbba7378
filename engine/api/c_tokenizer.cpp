#include <boost/json/value.hpp>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <span>

#include "cria/json.h"
#include "engine/api/c_handles.h"
#include "engine/base/c_calls.h"
#include "engine/base/json_writer.h"

using cria::copy_out;
using cria::guarded;
using cria::required;

namespace {

const cria::Tokenizer& tokenizer_of(const cria_tokenizer* handle) {
  return required(handle, "tokenizer")->tokenizer;
}

char* copy_ids(const std::vector<cria::Token>& tokens) {
  return copy_out(fmt::format("[{}]", fmt::join(tokens, ",")));
}

boost::json::array byte_values(std::string_view bytes) {
  boost::json::array values;
  for (const unsigned char byte : bytes) values.emplace_back(int{byte});
  return values;
}

}  // namespace

char* cria_tokenize(const cria_engine* engine, const char* text, char** error) {
  return guarded(error, {}, [&] {
    return copy_ids(required(engine, "engine")->engine.tokenize(required(text, "text")));
  });
}

cria_tokenizer* cria_tokenizer_open(const char* model, const char* chat_template, char** error) {
  return guarded(error, {}, [&] {
    return new cria_tokenizer{
        cria::Tokenizer(required(model, "model"), chat_template != nullptr ? chat_template : "")};
  });
}

cria_tokenizer* cria_engine_tokenizer(const cria_engine* engine, char** error) {
  return guarded(error, {}, [&] {
    return new cria_tokenizer{required(engine, "engine")->engine.tokenizer()};
  });
}

void cria_tokenizer_close(cria_tokenizer* tokenizer) { delete tokenizer; }

char* cria_tokenizer_info(const cria_tokenizer* tokenizer, char** error) {
  return guarded(error, {}, [&] {
    const cria::Tokenizer& own = tokenizer_of(tokenizer);
    return copy_out(
        cria::write_json(boost::json::object{{"has_chat_template", own.has_chat_template()},
                                             {"bos_text", own.bos_text()},
                                             {"eos_text", own.eos_text()}}));
  });
}

char* cria_tokenizer_tokenize(const cria_tokenizer* tokenizer, const char* text, size_t bytes,
                              int add_special_tokens, char** error) {
  return guarded(error, {}, [&] {
    return copy_ids(
        tokenizer_of(tokenizer).tokenize({required(text, "text"), bytes}, add_special_tokens != 0));
  });
}

char* cria_tokenizer_tokenize_plain(const cria_tokenizer* tokenizer, const char* text, size_t bytes,
                                    char** error) {
  return guarded(error, {}, [&] {
    return copy_ids(tokenizer_of(tokenizer).tokenize_plain({required(text, "text"), bytes}));
  });
}

char* cria_tokenizer_detokenize(const cria_tokenizer* tokenizer, const int32_t* tokens,
                                size_t count, int skip_special_tokens, char** error) {
  return guarded(error, {}, [&] {
    const std::span ids(count > 0 ? required(tokens, "tokens") : tokens, count);
    return copy_out(
        cria::write_json_string(tokenizer_of(tokenizer).detokenize(ids, skip_special_tokens != 0)));
  });
}

char* cria_tokenizer_token(const cria_tokenizer* tokenizer, int32_t token, char** error) {
  return guarded(error, {}, [&] {
    const cria::Tokenizer& own = tokenizer_of(tokenizer);
    boost::json::object out;
    out["bytes"] = byte_values(own.token_bytes(token));
    out["spelling"] = byte_values(own.token_spelling(token));
    return copy_out(cria::write_json(out));
  });
}

char* cria_tokenizer_render_chat(const cria_tokenizer* tokenizer, const char* request,
                                 char** error) {
  return guarded(error, {}, [&] {
    const cria::Request chat = cria::json::parse_request(required(request, "request"));
    return copy_out(cria::json::format(tokenizer_of(tokenizer).render_chat(chat)));
  });
}
