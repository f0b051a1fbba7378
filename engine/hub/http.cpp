#include "engine/hub/http.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <new>
#include <utility>
#include <vector>

#include "cria/error.h"
#include "engine/base/guest.h"

namespace cria::hub {
namespace {

template <typename Value>
void set_option(CURL* curl, CURLoption option, Value value) {
  if (const CURLcode code = curl_easy_setopt(curl, option, value); code != CURLE_OK) {
    throw Error(ErrorCode::internal,
                fmt::format("libcurl refused option {}: {}", static_cast<int>(option),
                            curl_easy_strerror(code)));
  }
}

long last_status(CURL* curl) {
  long status = 0;
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
  return status;
}

bool is_transient(CURLcode code, long status) {
  switch (code) {
    case CURLE_OK:
      return status == 408 || status == 429 || status >= 500;
    case CURLE_COULDNT_CONNECT:
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_GOT_NOTHING:
    case CURLE_HTTP2:
    case CURLE_HTTP2_STREAM:
    case CURLE_OPERATION_TIMEDOUT:
    case CURLE_PARTIAL_FILE:
    case CURLE_RECV_ERROR:
    case CURLE_SEND_ERROR:
    case CURLE_SSL_CONNECT_ERROR:
      return true;
    default:
      return false;
  }
}

/// "https://host:port/". Without the slash, "https://host.example" and "https://host@example" would
/// start with it too.
std::string origin_of(const std::string& url) {
  const std::size_t scheme_end = url.find("://");
  return url.substr(0, url.find('/', scheme_end == url.npos ? 0 : scheme_end + 3)) + '/';
}

/// Empty if libcurl's own default will do. That is a path of the distribution that built it, and a
/// bundled libcurl may be running on another.
std::string system_ca_file(CURL* curl) {
  const char* built_in = nullptr;
  curl_easy_getinfo(curl, CURLINFO_CAINFO, &built_in);
  std::error_code ignored;
  if (built_in == nullptr || std::filesystem::exists(built_in, ignored)) return {};
  for (const char* path : {"/etc/ssl/certs/ca-certificates.crt",                 // Debian, Arch
                           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora, RHEL
                           "/etc/ssl/ca-bundle.pem",                             // SUSE
                           "/etc/ssl/cert.pem"}) {
    if (std::filesystem::exists(path, ignored)) return path;
  }
  return {};
}

curl_slist* common_headers() {
  // Sizes and ranges must count the file's own bytes.
  return curl_slist_append(nullptr, "Accept-Encoding: identity");
}

/// What has arrived and has not yet gone to the sink. The sink runs the host's code, which may
/// throw or end its thread, and neither may unwind through libcurl's frames.
struct Inbox {
  CURL* curl;
  std::vector<std::string> pieces;
};

std::size_t on_body(char* data, std::size_t /*one*/, std::size_t size, void* context) noexcept try {
  Inbox& inbox = *static_cast<Inbox*>(context);
  const long status = last_status(inbox.curl);
  // An error page is no part of the file.
  if (status == 200 || status == 206) inbox.pieces.emplace_back(data, size);
  return size;
} catch (const std::bad_alloc&) {
  return CURL_WRITEFUNC_ERROR;
}

void check_multi(CURLMcode code) {
  if (code == CURLM_OK) return;
  throw Error(ErrorCode::internal, fmt::format("libcurl failed: {}", curl_multi_strerror(code)));
}

/// One request, from its start until it has ended or is abandoned.
class Transfer {
 public:
  Transfer(CURLM* multi, CURL* curl) : multi_(multi), curl_(curl) {
    check_multi(curl_multi_add_handle(multi_, curl_));
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() { curl_multi_remove_handle(multi_, curl_); }

  /// Does what needs no waiting. Returns the result once there is one.
  std::optional<CURLcode> advance() {
    // libcurl looks names up on a thread of its own, which inherits this mask.
    const SignalsBlocked blocked;
    int count = 0;
    check_multi(curl_multi_perform(multi_, &count));
    const CURLMsg* message = curl_multi_info_read(multi_, &count);
    return message != nullptr ? std::optional(message->data.result) : std::nullopt;
  }

  void wait() { check_multi(curl_multi_poll(multi_, nullptr, 0, /*timeout_ms=*/1000, nullptr)); }

 private:
  CURLM* multi_;
  CURL* curl_;
};

}  // namespace

HttpClient::HttpClient(Settings settings)
    : settings_(std::move(settings)),
      public_headers_(common_headers(), curl_slist_free_all),
      endpoint_headers_(common_headers(), curl_slist_free_all),
      curl_(curl_easy_init(), curl_easy_cleanup) {
  if (!public_headers_ || !endpoint_headers_ || !curl_)
    throw Error(ErrorCode::internal, "libcurl could not be initialised");
  set_option(curl_.get(), CURLOPT_NOSIGNAL, 1L);  // Even freeing it would otherwise touch SIGPIPE.
  if (settings_.ca_file.empty()) settings_.ca_file = system_ca_file(curl_.get());
  if (settings_.token.empty()) return;
  if (settings_.token.find_first_of("\r\n") != std::string::npos) {
    throw Error(ErrorCode::invalid_option,
                "the Hugging Face token spans several lines; correct HF_TOKEN or the token file");
  }
  const std::string authorization = "Authorization: Bearer " + settings_.token;
  if (curl_slist_append(endpoint_headers_.get(), authorization.c_str()) == nullptr)
    throw std::bad_alloc();
}

Reply HttpClient::head(const std::string& url) {
  prepare(url, settings_.metadata_timeout);
  set_option(curl_.get(), CURLOPT_NOBODY, 1L);
  set_option(curl_.get(), CURLOPT_TIMEOUT, static_cast<long>(settings_.metadata_timeout.count()));
  return perform();
}

Reply HttpClient::get(const std::string& url, std::uint64_t offset,
                      std::optional<std::uint64_t> end, const BodySink& sink) {
  prepare(url, settings_.download_timeout);
  CURL* curl = curl_.get();
  set_option(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  set_option(curl, CURLOPT_LOW_SPEED_TIME, static_cast<long>(settings_.download_timeout.count()));
  const std::string range = fmt::format("{}-{}", offset, end ? std::to_string(*end - 1) : "");
  if (offset > 0 || end) set_option(curl, CURLOPT_RANGE, range.c_str());
  return receive(offset, sink);
}

Reply HttpClient::get_metadata(const std::string& url, const BodySink& sink) {
  prepare(url, settings_.metadata_timeout);
  set_option(curl_.get(), CURLOPT_TIMEOUT, static_cast<long>(settings_.metadata_timeout.count()));
  return receive(0, sink);
}

Reply HttpClient::receive(std::uint64_t offset, const BodySink& sink) {
  CURL* curl = curl_.get();
  Inbox inbox{.curl = curl};
  set_option(curl, CURLOPT_WRITEFUNCTION, on_body);
  set_option(curl, CURLOPT_WRITEDATA, &inbox);
  set_option(curl, CURLOPT_BUFFERSIZE, 512L * 1024);
  set_option(curl, CURLOPT_FOLLOWLOCATION, 1L);
  set_option(curl, CURLOPT_MAXREDIRS, 10L);
  std::uint64_t received = 0;
  return perform([&] {
    const std::uint64_t start = last_status(curl) == 206 ? offset : 0;
    for (const std::string& piece : std::exchange(inbox.pieces, {})) {
      sink(start + received, piece);
      received += piece.size();
    }
  });
}

bool HttpClient::is_at_endpoint(const std::string& url) const {
  return url.starts_with(origin_of(settings_.endpoint));
}

std::optional<std::string> HttpClient::header(const char* name) const {
  curl_header* found = nullptr;
  if (curl_easy_header(curl_.get(), name, 0, CURLH_HEADER, -1, &found) != CURLHE_OK) return {};
  return found->value;
}

std::optional<std::string> HttpClient::redirect() const {
  char* url = nullptr;
  curl_easy_getinfo(curl_.get(), CURLINFO_REDIRECT_URL, &url);
  if (url == nullptr) return {};
  return url;
}

void HttpClient::prepare(const std::string& url, std::chrono::seconds timeout) {
  CURL* curl = curl_.get();
  curl_easy_reset(curl);
  set_option(curl, CURLOPT_URL, url.c_str());
  set_option(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  set_option(curl, CURLOPT_HTTPHEADER,
             (is_at_endpoint(url) ? endpoint_headers_ : public_headers_).get());
  set_option(curl, CURLOPT_USERAGENT, "cria/" CRIA_VERSION);
  set_option(curl, CURLOPT_CONNECTTIMEOUT, static_cast<long>(timeout.count()));
  set_option(curl, CURLOPT_NOSIGNAL, 1L);  // Signals belong to the host program.
  if (!settings_.ca_file.empty()) set_option(curl, CURLOPT_CAINFO, settings_.ca_file.c_str());
}

Reply HttpClient::perform(const std::function<void()>& between) {
  if (!multi_) multi_.reset(curl_multi_init());
  Transfer transfer(multi_.get(), curl_.get());
  std::optional<CURLcode> code;
  while (!code) {
    code = transfer.advance();
    if (between) between();
    if (!code) transfer.wait();
  }
  const long status = last_status(curl_.get());
  Reply reply{.status = status, .is_transient = is_transient(*code, status)};
  if (code != CURLE_OK) {
    reply.failure = curl_easy_strerror(*code);
    if (code == CURLE_SSL_CACERT_BADFILE)
      reply.failure = "no usable CA certificates: install the system's, or set SSL_CERT_FILE";
    return reply;
  }
  if (reply.is_transient) reply.wait = requested_wait(status);
  reply.error_code = header("X-Error-Code").value_or("");
  reply.error_message = header("X-Error-Message").value_or("");
  return reply;
}

std::chrono::seconds HttpClient::requested_wait(long status) const {
  // Every reply of the Hub has a header like `"resolvers";r=0;t=55`: the requests that remain, and
  // the seconds, rounded down, until there are more. It is the cause of a 429 only if none remain.
  constexpr std::string_view kSpent = ";r=0;t=";
  std::string limit = status == 429 ? header("RateLimit").value_or("") : "";
  std::erase(limit, ' ');
  curl_off_t seconds = 0;
  if (const std::size_t at = limit.find(kSpent); at != limit.npos) {
    seconds = std::min(std::strtol(&limit[at + kSpent.size()], nullptr, 10), 1L << 20) + 1;
  } else {
    curl_easy_getinfo(curl_.get(), CURLINFO_RETRY_AFTER, &seconds);
  }
  return std::chrono::seconds(std::max<curl_off_t>(seconds, 0));
}

std::string url_escape(std::string_view text) {
  const std::string terminated(text);
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, terminated.c_str(), 0), curl_free);
  if (!escaped) throw std::bad_alloc();
  return escaped.get();
}

std::string url_unescape(std::string_view text) {
  const std::string terminated(text);
  int size = 0;
  const std::unique_ptr<char, decltype(&curl_free)> plain(
      curl_easy_unescape(nullptr, terminated.c_str(), 0, &size), curl_free);
  if (!plain) throw std::bad_alloc();
  return {plain.get(), static_cast<std::size_t>(size)};
}

}  // namespace cria::hub
