#include "engine/hub/http.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <exception>
#include <new>
#include <utility>

#include "cria/error.h"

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

curl_slist* common_headers() {
  // Sizes and ranges must count the file's own bytes.
  return curl_slist_append(nullptr, "Accept-Encoding: identity");
}

struct Transfer {
  CURL* curl;
  const HttpClient::BodySink* sink;
  std::uint64_t requested_offset;
  std::uint64_t received = 0;
  std::exception_ptr exception;  // Must not unwind through libcurl's C frames.
};

std::size_t on_body(char* data, std::size_t /*one*/, std::size_t size, void* context) noexcept {
  Transfer& transfer = *static_cast<Transfer*>(context);
  const long status = last_status(transfer.curl);
  if (status != 200 && status != 206) return size;  // An error page is no part of the file.
  try {
    const std::uint64_t start = status == 206 ? transfer.requested_offset : 0;
    (*transfer.sink)(start + transfer.received, {data, size});
    transfer.received += size;
    return size;
  } catch (...) {
    transfer.exception = std::current_exception();
    return CURL_WRITEFUNC_ERROR;
  }
}

}  // namespace

HttpClient::HttpClient(Settings settings)
    : settings_(std::move(settings)),
      public_headers_(common_headers(), curl_slist_free_all),
      endpoint_headers_(common_headers(), curl_slist_free_all),
      curl_(curl_easy_init(), curl_easy_cleanup) {
  if (!public_headers_ || !endpoint_headers_ || !curl_)
    throw Error(ErrorCode::internal, "libcurl could not be initialised");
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
  Transfer transfer{.curl = curl, .sink = &sink, .requested_offset = offset};
  set_option(curl, CURLOPT_WRITEFUNCTION, on_body);
  set_option(curl, CURLOPT_WRITEDATA, &transfer);
  set_option(curl, CURLOPT_BUFFERSIZE, 512L * 1024);
  set_option(curl, CURLOPT_FOLLOWLOCATION, 1L);
  set_option(curl, CURLOPT_MAXREDIRS, 10L);
  Reply reply = perform();
  if (transfer.exception) std::rethrow_exception(transfer.exception);
  return reply;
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

Reply HttpClient::perform() {
  const CURLcode code = curl_easy_perform(curl_.get());
  const long status = last_status(curl_.get());
  Reply reply{.status = status,
              .failure = code == CURLE_OK ? "" : curl_easy_strerror(code),
              .is_transient = is_transient(code, status)};
  if (code != CURLE_OK || !reply.is_transient) return reply;

  curl_off_t seconds = 0;
  curl_easy_getinfo(curl_.get(), CURLINFO_RETRY_AFTER, &seconds);
  // The Hub's own header is like `"resolvers";r=0;t=55`, with the seconds rounded down.
  const std::string limit = status == 429 ? header("RateLimit").value_or("") : "";
  if (const std::size_t at = limit.find("t="); at != limit.npos) {
    seconds = std::min(std::strtol(&limit[at + 2], nullptr, 10), 1L << 20) + 1;
  }
  reply.wait = std::chrono::seconds(std::max<curl_off_t>(seconds, 0));
  return reply;
}

std::string url_escape(std::string_view text) {
  const std::string terminated(text);
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, terminated.c_str(), 0), curl_free);
  if (!escaped) throw std::bad_alloc();
  return escaped.get();
}

}  // namespace cria::hub
