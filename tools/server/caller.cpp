#include "tools/server/caller.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <array>
#include <stdexcept>

namespace cria::server {
namespace {

/// Puts the length first, so that no two lists of parts join up to the same text.
std::string delimited(std::string_view part) { return fmt::format("{}:{}", part.size(), part); }

}  // namespace

Caller::Caller(const RequestHead& head, Fields& body)
    : identity_(delimited(head.authorization) + delimited(head.api_key) + delimited(head.origin)) {
  for (const char* key : {"user", "safety_identifier", "prompt_cache_key"}) {
    const std::optional<JsonView> name = body.take(key);
    identity_ += delimited(name ? name->text() : "");
  }
}

// A digest, since the parts may be long and secret, and the cache keeps its salts.
std::string Caller::salt(std::string_view given) const {
  const std::string all = identity_ + delimited(given);
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  if (EVP_Digest(all.data(), all.size(), digest.data(), nullptr, EVP_sha256(), nullptr) != 1) {
    throw std::runtime_error("OpenSSL could not compute SHA-256");
  }
  return {digest.begin(), digest.end()};
}

}  // namespace cria::server
