#include "tools/server/failure.h"

namespace cria::server {
namespace {

HttpError http_error_of(const Error& error) {
  const ErrorCode code = error.code();
  const int status = code == ErrorCode::invalid_request || code == ErrorCode::unsupported ? 400
                     : code == ErrorCode::queue_full                                      ? 429
                     : code == ErrorCode::cancelled                                       ? 503
                                                                                          : 500;
  HttpError translated(status, to_string(code), error.what(), std::string(error.parameter()));
  translated.overflow = error.context_overflow();
  return translated;
}

}  // namespace

HttpError current_http_error() {
  try {
    throw;
  } catch (const HttpError& error) {
    return error;
  } catch (const Error& error) {
    return http_error_of(error);
  } catch (const std::exception& error) {
    return {500, "internal", error.what()};
  }
}

}  // namespace cria::server
