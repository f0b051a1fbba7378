#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/server/message.h"

namespace cria::server {

/// Spells a value of --allow-origin as browsers spell origins. Throws if none could match it.
std::string parse_origin_pattern(std::string_view text);

/// Which web pages may use the server. The rules are Ollama's.
class OriginPolicy {
 public:
  /// `patterns` are from `parse_origin_pattern`. `address` is the numeric one that is listened on.
  OriginPolicy(std::vector<std::string> patterns, const std::string& address);

  /// Throws a 403 if the request has a foreign Origin or Host.
  void check(const RequestHead& head) const;
  /// Lets an admitted page read the reply, whatever its status.
  void add_cors_headers(const RequestHead& head, Reply& reply) const;

 private:
  [[nodiscard]] bool admits_origin(std::string_view origin) const;
  [[nodiscard]] bool admits_host(std::string_view host) const;

  std::vector<std::string> patterns_;
  bool checks_host_;
  std::vector<std::string> own_names_;
};

/// Whether this is a CORS preflight, which a browser sends with no key.
bool is_preflight(const RequestHead& head);

}  // namespace cria::server
