#include "tools/server/caller.h"

#include <openssl/evp.h>
#include <openssl/sha.h>

#include <array>
#include <stdexcept>
#include <utility>

namespace cria::server {
namespace {

/// Puts the length first, so that no two lists of parts join up to the same text.
std::string delimited(std::string_view part) { return fmt::format("{}:{}", part.size(), part); }

/// Takes the keys that name a user out of the body.
std::string take_identity(const RequestHead& head, Fields& body) {
  std::string identity =
      delimited(head.authorization) + delimited(head.api_key) + delimited(head.origin);
  for (const char* key : {"user", "safety_identifier", "prompt_cache_key"}) {
    const std::optional<JsonView> name = body.take(key);
    identity += delimited(name ? name->text() : "");
  }
  return identity;
}

std::string sha256(std::string_view text) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  if (EVP_Digest(text.data(), text.size(), digest.data(), nullptr, EVP_sha256(), nullptr) != 1) {
    throw std::runtime_error("OpenSSL could not compute SHA-256");
  }
  return {digest.begin(), digest.end()};
}

}  // namespace

TaskOrReply read_for_caller(const Route& route, const RequestHead& head, Fields body,
                            const Model& model) {
  const std::string identity = take_identity(head, body);
  TaskOrReply asked = route.read(std::move(body), model);
  if (Task* task = std::get_if<Task>(&asked)) {
    std::string& salt = task->embedding ? task->embedding->cache_salt : task->request.cache_salt;
    // A digest, since the parts may be long and secret, and the cache keeps its salts.
    salt = sha256(identity + delimited(salt));
  }
  return asked;
}

}  // namespace cria::server
