#include "engine/base/error_json.h"

#include <boost/json/value.hpp>
#include <fmt/format.h>

#include <utility>

#include "engine/base/json.h"
#include "engine/base/json_writer.h"
#include "engine/base/request_id.h"

namespace cria {

const char* to_string(ErrorCode code) {
  switch (code) {
    case ErrorCode::invalid_request:
      return "invalid_request";
    case ErrorCode::invalid_option:
      return "invalid_option";
    case ErrorCode::not_found:
      return "not_found";
    case ErrorCode::invalid_checkpoint:
      return "invalid_checkpoint";
    case ErrorCode::unsupported:
      return "unsupported";
    case ErrorCode::out_of_memory:
      return "out_of_memory";
    case ErrorCode::device:
      return "device";
    case ErrorCode::download:
      return "download";
    case ErrorCode::queue_full:
      return "queue_full";
    case ErrorCode::numerical:
      return "numerical";
    case ErrorCode::cancelled:
      return "cancelled";
    case ErrorCode::internal:
      break;
  }
  return "internal";
}

boost::json::object to_object(const Error& error) {
  boost::json::object out{{"code", to_string(error.code())}, {"message", error.what()}};
  if (!error.parameter().empty()) out["parameter"] = error.parameter();
  if (const std::optional<ContextOverflow> overflow = error.context_overflow()) {
    out["context_overflow"] = boost::json::object{{"prompt_tokens", overflow->prompt_tokens},
                                                  {"max_context", overflow->max_context}};
  }
  return out;
}

std::string write_with_id(std::string_view id, boost::json::object object) {
  std::string line = write_json(std::move(object));
  if (id.empty()) return line;
  // The parser would pass over a byte-order mark, which would then be written out.
  if (id.front() == '\xEF') throw Error(ErrorCode::invalid_request, "id: invalid JSON at byte 0");
  const JsonDocument checked(id, ErrorCode::invalid_request, "id",
                             JsonDocument::RepeatedKeys::keep_last);
  return line.insert(1, fmt::format(R"("id":{},)", json::without_white_space(id)));
}

std::string write_error(const Error& error, std::string_view id) {
  boost::json::object out;
  out["error"] = to_object(error);
  return write_with_id(id, std::move(out));
}

}  // namespace cria
