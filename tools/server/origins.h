#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tools/server/http.h"

namespace cria::server {

/// Spells a value of --allow-origin as browsers spell origins. Throws if none could match it.
std::string parse_origin_pattern(std::string_view text);

/// Which web pages may use the server. The rules are Ollama's.
class OriginPolicy {
 public:
  /// `patterns` are from `parse_origin_pattern`. `address` is the numeric one that is listened on.
  OriginPolicy(std::vector<std::string> patterns, const std::string& address);

  /// Throws a 403 if the call has a foreign Origin or Host.
  void check(const Call& call) const;
  /// Lets an admitted page read the reply, whatever its status.
  void add_cors_headers(const Call& call, Reply& reply) const;

 private:
  [[nodiscard]] bool admits_origin(std::string_view origin) const;
  [[nodiscard]] bool admits_host(std::string_view host) const;

  std::vector<std::string> patterns_;
  bool checks_host_;
  std::vector<std::string> own_names_;
};

/// Whether a browser is asking leave to send a request. It sends no key with the question.
bool is_preflight(const Call& call);

}  // namespace cria::server
