#include "tools/server/decompress.h"

#include <strings.h>
#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <memory>
#include <new>

#include "tools/server/message.h"

namespace cria::server {

std::string decompress(std::string_view body, const std::string& encoding, size_t max_body) {
  const auto is = [&](const char* name) { return strcasecmp(encoding.c_str(), name) == 0; };
  if (is("identity")) return std::string(body);
  if (!is("gzip") && !is("deflate")) {
    throw HttpError(415, "unsupported_encoding", "Content-Encoding must be gzip or deflate");
  }
  z_stream stream{.next_in = reinterpret_cast<const Bytef*>(body.data()),
                  .avail_in = static_cast<uInt>(body.size())};
  constexpr int kEitherHeader = 32;
  if (inflateInit2(&stream, MAX_WBITS + kEitherHeader) != Z_OK) throw std::bad_alloc();
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, inflateEnd);

  std::string plain;
  std::array<char, 16384> piece{};
  int status = Z_OK;
  while (status == Z_OK) {
    stream.next_out = reinterpret_cast<Bytef*>(piece.data());
    stream.avail_out = piece.size();
    status = inflate(&stream, Z_NO_FLUSH);
    if (stream.total_out > max_body) throw body_too_large(max_body);
    plain.append(piece.data(), piece.size() - stream.avail_out);
  }
  if (status != Z_STREAM_END || stream.avail_in > 0) {
    throw HttpError(400, "malformed_http", "the body's compression is damaged");
  }
  return plain;
}

}  // namespace cria::server
