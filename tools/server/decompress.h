#pragma once

#include <string>
#include <string_view>

namespace cria::server {

/// Undoes a body's Content-Encoding. Throws `HttpError` if that is unknown, the data is damaged, or
/// the result would be larger than `max_body`.
std::string decompress(std::string_view body, const std::string& encoding, size_t max_body);

}  // namespace cria::server
