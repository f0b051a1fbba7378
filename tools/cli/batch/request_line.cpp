#include "tools/cli/batch/request_line.h"

#include "engine/base/request_id.h"
#include "engine/base/utf8.h"

namespace cria::cli {

RequestLine::RequestLine(std::string_view its_text, bool follows_openai) : text(its_text) {
  try {
    require_utf8(text, "the request");
    const JsonDocument document(text, ErrorCode::invalid_request);
    const JsonView root = document.root();
    is_openai = root.find("custom_id") || root.find("url") || root.find("body");
    if (const std::optional<JsonView> given = root.find(is_openai ? "custom_id" : "id")) {
      id = is_openai ? given->text() : json::id_as_written(text);
    }
    contents = document;
  } catch (const Error& error) {
    contents = error;
    is_openai = follows_openai || text.find(R"("custom_id")") != text.npos;
  }
}

JsonView RequestLine::root() const {
  if (const auto* fault = std::get_if<Error>(&contents)) throw Error(*fault);
  return std::get<JsonDocument>(contents).root();
}

}  // namespace cria::cli
