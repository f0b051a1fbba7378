#include "tools/server/origins.h"

#include <arpa/inet.h>
#include <fmt/format.h>
#include <ifaddrs.h>
#include <netdb.h>
#include <unistd.h>

#include <algorithm>
#include <memory>
#include <stdexcept>

#include "engine/base/parsing.h"

namespace cria::server {
namespace {

/// A pattern's one `*` stands for any text.
bool matches_pattern(std::string_view text, std::string_view pattern) {
  const size_t star = pattern.find('*');
  if (star == std::string_view::npos) return text == pattern;
  return text.size() + 1 >= pattern.size() && text.starts_with(pattern.substr(0, star)) &&
         text.ends_with(pattern.substr(star + 1));
}

/// Without the port, or an IPv6 address's brackets.
std::string host_name_of(std::string_view host) {
  if (host.starts_with('[')) return lower_case(host.substr(1, host.find(']') - 1));
  return lower_case(host.substr(0, host.find(':')));
}

enum class Reach { loopback, private_network, other };

/// A host name is `other`. 0.0.0.0 and :: count as private.
Reach reach_of(const std::string& address) {
  if (in_addr v4{}; inet_pton(AF_INET, address.c_str(), &v4) == 1) {
    const uint32_t bits = ntohl(v4.s_addr);
    if (bits >> 24 == 127) return Reach::loopback;
    // 10.0.0.0/8, 172.16.0.0/12 and 192.168.0.0/16.
    const bool is_private = bits >> 24 == 10 || bits >> 20 == 0xAC1 || bits >> 16 == 0xC0A8;
    return is_private || bits == 0 ? Reach::private_network : Reach::other;
  }
  in6_addr v6{};
  if (inet_pton(AF_INET6, address.c_str(), &v6) != 1) return Reach::other;
  if (IN6_IS_ADDR_LOOPBACK(&v6) || (IN6_IS_ADDR_V4MAPPED(&v6) && v6.s6_addr[12] == 127)) {
    return Reach::loopback;
  }
  const bool is_private = (v6.s6_addr[0] & 0xFE) == 0xFC;  // fc00::/7
  return is_private || IN6_IS_ADDR_UNSPECIFIED(&v6) ? Reach::private_network : Reach::other;
}

/// This machine's name, and the addresses of its interfaces.
std::vector<std::string> find_own_names() {
  std::vector<std::string> names{"localhost"};
  char name[NI_MAXHOST] = "";
  if (gethostname(name, sizeof name - 1) == 0) names.push_back(lower_case(name));
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return names;
  const std::unique_ptr<ifaddrs, void (*)(ifaddrs*)> interfaces(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    const sockaddr* address = entry->ifa_addr;
    if (address == nullptr) continue;
    const socklen_t size =
        address->sa_family == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
    if (getnameinfo(address, size, name, sizeof name, nullptr, 0, NI_NUMERICHOST) == 0) {
      names.emplace_back(name);
    }
  }
  return names;
}

}  // namespace

std::string parse_origin_pattern(std::string_view text) {
  std::string pattern = lower_case(text);
  if (pattern == "*") return pattern;
  if (pattern.ends_with('/')) pattern.pop_back();
  // Browsers leave a scheme's usual port out.
  if ((pattern.starts_with("http:") && pattern.ends_with(":80")) ||
      (pattern.starts_with("https:") && pattern.ends_with(":443"))) {
    pattern.erase(pattern.rfind(':'));
  }
  const size_t scheme_end = pattern.find("://");
  const auto is_plain = [](char c) { return c > ' ' && c <= '~' && c != ','; };
  if (scheme_end == 0 || scheme_end == std::string::npos || scheme_end + 3 == pattern.size() ||
      pattern.find_first_of("/?#@", scheme_end + 3) != std::string::npos ||
      std::ranges::count(pattern, '*') > 1 || !std::ranges::all_of(pattern, is_plain)) {
    throw std::invalid_argument(
        "expected one origin, such as https://app.example, with no path and at most one *");
  }
  return pattern;
}

OriginPolicy::OriginPolicy(std::vector<std::string> patterns, const std::string& address)
    : patterns_(std::move(patterns)),
      // On any other address, clients may know the server by any name.
      checks_host_(reach_of(address) == Reach::loopback),
      own_names_(find_own_names()) {
  for (const char* host : {"localhost", "127.0.0.1", "0.0.0.0", "[::1]"}) {
    for (const char* scheme : {"http", "https"}) {
      patterns_.push_back(fmt::format("{}://{}", scheme, host));
      patterns_.push_back(fmt::format("{}://{}:*", scheme, host));
    }
  }
  // The schemes of installed programs, which no web site can have.
  for (const char* scheme : {"app", "file", "tauri", "vscode-file", "vscode-webview"}) {
    patterns_.push_back(fmt::format("{}://*", scheme));
  }
}

bool OriginPolicy::admits_origin(std::string_view origin) const {
  const std::string lower = lower_case(origin);
  return std::ranges::any_of(
      patterns_, [&](const std::string& pattern) { return matches_pattern(lower, pattern); });
}

/// Against DNS rebinding: a web site that points its own name at this machine is same-origin to the
/// browser, which then sends no Origin with a GET. Only the Host shows it.
bool OriginPolicy::admits_host(std::string_view host) const {
  const std::string name = host_name_of(host);
  const auto ends_name = [&](const char* domain) { return name.ends_with(domain); };
  const auto is_origin = [&](const char* scheme) {
    return admits_origin(fmt::format("{}://{}", scheme, host));
  };
  return host.empty() || reach_of(name) != Reach::other ||
         std::ranges::count(own_names_, name) > 0 || ends_name(".localhost") ||
         ends_name(".local") || ends_name(".internal") || is_origin("http") || is_origin("https");
}

void OriginPolicy::check(const RequestHead& head) const {
  if (!head.origin.empty() && !admits_origin(head.origin)) {
    throw HttpError(403, "origin_not_allowed",
                    fmt::format("the Origin {} is not allowed; --allow-origin admits one",
                                head.origin.substr(0, 80)));
  }
  if (checks_host_ && !admits_host(head.host)) {
    throw HttpError(403, "host_not_allowed",
                    fmt::format("the Host {0} is not this machine; --allow-origin https://{0} "
                                "admits it",
                                head.host.substr(0, 80)));
  }
}

void OriginPolicy::add_cors_headers(const RequestHead& head, Reply& reply) const {
  reply.headers["Vary"] = "Origin";
  if (head.origin.empty() || !admits_origin(head.origin)) return;
  reply.headers["Access-Control-Allow-Origin"] = head.origin;
  reply.headers["Access-Control-Expose-Headers"] = "Retry-After";
  if (!is_preflight(head)) return;
  reply.headers["Access-Control-Allow-Methods"] = "GET, HEAD, POST";
  // Clients add headers of their own, and a `*` would not cover Authorization.
  if (!head.requested_headers.empty()) {
    reply.headers["Access-Control-Allow-Headers"] = head.requested_headers;
  }
  reply.headers["Access-Control-Max-Age"] = "7200";
}

bool is_preflight(const RequestHead& head) {
  return head.method == "OPTIONS" && !head.origin.empty();
}

}  // namespace cria::server
