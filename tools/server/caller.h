#pragma once

#include <string>
#include <string_view>

#include "tools/server/fields.h"
#include "tools/server/message.h"

namespace cria::server {

/// A request's API key, Origin and user names. Only requests that agree in all of them share
/// cached prefixes, so that no caller can learn what another has sent.
class Caller {
 public:
  /// Takes the keys that name a user out of the body.
  Caller(const RequestHead& head, Fields& body);

  /// The engine's salt for a request whose own `cache_salt` is `given`.
  [[nodiscard]] std::string salt(std::string_view given) const;

 private:
  std::string identity_;
};

}  // namespace cria::server
