#pragma once

#include <string>
#include <string_view>

#include "tools/server/http.h"
#include "tools/server/json_text.h"

namespace cria::server {

/// All that tells one caller from another. Only callers who agree in all of it share a cache.
class Caller {
 public:
  /// Takes the keys that name a user out of the body.
  Caller(const Call& call, Fields& body);

  /// The engine's salt for a request whose own `cache_salt` is `given`.
  [[nodiscard]] std::string salt(std::string_view given) const;

 private:
  std::string identity_;
};

}  // namespace cria::server
