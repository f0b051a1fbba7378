#pragma once

#include <curl/curl.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "engine/hub/settings.h"

namespace cria::hub {

/// How a request ended.
struct Reply {
  long status = 0;
  std::string failure;           ///< Why the transfer broke off; empty if it did not.
  bool is_transient = false;     ///< Whether it failed in a way that is worth a retry.
  std::chrono::seconds wait{0};  ///< How long the server asks a client to wait before that.
  std::string error_code;        ///< The Hub's X-Error-Code.
  std::string error_message;     ///< Its X-Error-Message.
};

/// Requests to the Hub over one reused connection. Only URLs at `Settings::endpoint` get the access
/// token; libcurl drops it when a redirect changes the scheme, host or port.
class HttpClient {
 public:
  /// Receives a successful body piece by piece. `offset` is the piece's place in the file, and
  /// goes back to 0 if the server ignores the range. It may throw.
  using BodySink = std::function<void(std::uint64_t offset, std::string_view bytes)>;

  explicit HttpClient(Settings settings);

  /// Follows no redirect.
  Reply head(const std::string& url);
  /// Asks for the bytes from `offset` on, up to `end` if there is one, and follows redirects.
  Reply get(const std::string& url, std::uint64_t offset, std::optional<std::uint64_t> end,
            const BodySink& sink);
  /// The same for a short answer, which has only as long as a `head`.
  Reply get_metadata(const std::string& url, const BodySink& sink);

  [[nodiscard]] const Settings& settings() const { return settings_; }
  [[nodiscard]] bool is_at_endpoint(const std::string& url) const;

  /// A header of the last reply.
  [[nodiscard]] std::optional<std::string> header(const char* name) const;
  /// Where the last reply redirects to, as an absolute URL.
  [[nodiscard]] std::optional<std::string> redirect() const;

 private:
  using Headers = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

  void prepare(const std::string& url, std::chrono::seconds timeout);
  /// Calls `between` whenever libcurl has done what it can for now.
  Reply perform(const std::function<void()>& between = {});
  [[nodiscard]] std::chrono::seconds requested_wait(long status) const;
  Reply receive(std::uint64_t offset, const BodySink& sink);

  Settings settings_;
  Headers public_headers_;
  Headers endpoint_headers_;
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_;
  /// Holds the connections. It is made for the first request, since freeing one that has served
  /// none changes the disposition of SIGPIPE for a moment.
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_{nullptr, curl_multi_cleanup};
};

/// Percent-encodes all but unreserved characters, slashes included.
std::string url_escape(std::string_view text);
std::string url_unescape(std::string_view text);

}  // namespace cria::hub
