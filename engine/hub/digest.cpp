#include "engine/hub/digest.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <openssl/evp.h>

#include <fstream>
#include <memory>
#include <string>
#include <vector>

#include "cria/error.h"
#include "engine/hub/names.h"

namespace cria::hub {
namespace {

namespace fs = std::filesystem;

void check(bool succeeded) {
  if (!succeeded) throw Error(ErrorCode::internal, "OpenSSL could not hash a downloaded file");
}

std::string hex_digest(const EVP_MD* algorithm, std::string_view prefix, const fs::path& path) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> context(EVP_MD_CTX_new(),
                                                                        EVP_MD_CTX_free);
  check(context && EVP_DigestInit(context.get(), algorithm) == 1);
  check(EVP_DigestUpdate(context.get(), prefix.data(), prefix.size()) == 1);

  std::ifstream file(path, std::ios::binary);
  std::vector<char> buffer(1 << 20);
  while (file.read(buffer.data(), std::ssize(buffer)).gcount() > 0) {
    check(EVP_DigestUpdate(context.get(), buffer.data(), file.gcount()) == 1);
  }

  std::vector<unsigned char> digest(EVP_MD_get_size(algorithm));
  check(EVP_DigestFinal(context.get(), digest.data(), nullptr) == 1);
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

}  // namespace

bool matches_etag(const fs::path& file, std::string_view etag) {
  if (is_hex(etag, 64)) return hex_digest(EVP_sha256(), "", file) == etag;
  if (is_hex(etag, 40)) {
    const std::string git_header = fmt::format("blob {}{}", fs::file_size(file), '\0');
    return hex_digest(EVP_sha1(), git_header, file) == etag;
  }
  return true;
}

}  // namespace cria::hub
