#include "engine/hub/remote.h"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <thread>
#include <utility>

#include "cria/error.h"
#include "engine/base/json.h"
#include "engine/base/parsing.h"
#include "engine/hub/names.h"
#include "engine/hub/refusal.h"

namespace cria::hub {
namespace {

// If the server asks for a longer wait, the download fails and says so, rather than seem to hang.
constexpr std::chrono::seconds kLongestWait(30);

/// Counts failures in a row, and waits twice as long after each.
class Backoff {
 public:
  explicit Backoff(Patience patience) : patience_(patience) {}

  /// Sleeps before a retry. Returns false, at once, if a retry is pointless or none is left.
  bool wait_after(const Reply& reply) {
    if (!reply.is_transient || failures_ >= patience_.retries) return false;
    const bool is_limit = reply.status == 429 || reply.wait.count() > 0;
    if (is_limit && (!patience_.waits_out_limits || reply.wait > kLongestWait)) return false;
    const std::chrono::milliseconds backoff(250 << std::min(failures_++, 6));
    std::this_thread::sleep_for(std::max<std::chrono::milliseconds>(backoff, reply.wait));
    return true;
  }

  void reset() { failures_ = 0; }

 private:
  Patience patience_;
  int failures_ = 0;
};

bool succeeded(const Reply& reply) {
  return reply.failure.empty() && reply.status >= 200 && reply.status < 400;
}

std::optional<std::uint64_t> parse_size(const std::optional<std::string>& text) {
  return parse_number<std::uint64_t>(text.value_or(""));
}

std::string bare_etag(std::string_view etag) {
  if (etag.starts_with("W/")) etag.remove_prefix(2);
  return std::string(trim(etag, "\""));
}

}  // namespace

Remote::Remote(const Settings& settings, std::string repository, Patience patience)
    : http_(settings), repository_(std::move(repository)), patience_(patience) {}

std::string Remote::commit_of(const std::string& revision) {
  const std::string name = "config.json";  // Every checkpoint has one.
  const Reply reply = head(url(revision, name));
  if (!succeeded(reply)) fail(reply, revision, name);
  return describe(reply, name).commit;
}

Listing Remote::list(const std::string& revision) {
  const std::string what = "the list of files";
  const std::string address =
      fmt::format("{}/api/models/{}/revision/{}", endpoint(), repository_, url_escape(revision));
  std::string body;
  const auto keep = [&](std::uint64_t offset, std::string_view bytes) {
    body.replace(offset, body.npos, bytes);
    if (body.size() > kMaxJsonBytes) fail({.failure = "it does not end"}, revision, what);
  };
  for (Backoff backoff(patience_);;) {
    const Reply reply = http_.get_metadata(address, keep);
    if (succeeded(reply)) break;
    if (!backoff.wait_after(reply)) fail(reply, revision, what);
  }

  Listing listing;
  try {
    const JsonDocument answer(body, ErrorCode::download);
    listing.commit = answer.root().require<std::string>("sha");
    if (!is_safe_name(listing.commit)) answer.root().at("sha").reject("must be a commit");
    for (const JsonView& entry : answer.root().at("siblings").items()) {
      auto name = entry.require<std::string>("rfilename");
      if (is_safe_path(name)) listing.files.push_back(std::move(name));
    }
  } catch (const Error& error) {
    throw Error(ErrorCode::download,
                fmt::format("{} is no list of files ({}); check HF_ENDPOINT and your proxy",
                            address, error.what()));
  }
  return listing;
}

std::variant<RemoteFile, Absent> Remote::find(const std::string& commit, const std::string& name) {
  const Reply reply = head(url(commit, name));
  if (succeeded(reply)) return describe(reply, name);
  const std::string& code = reply.error_code;
  // Mirrors give no code. The commit is known to exist, so their 404 is about the file.
  if (reply.status == 404 && (code.empty() || code == "EntryNotFound")) {
    return Absent{.is_permanent = !code.empty() && http_.header("X-Repo-Commit") == commit};
  }
  fail(reply, commit, name);
}

void Remote::read(const RemoteFile& file, std::uint64_t offset, const HttpClient::BodySink& sink,
                  std::optional<std::uint64_t> end) {
  Backoff backoff(patience_);
  // Only bytes beyond the furthest so far reset the count of retries. Otherwise a server that
  // ignores ranges and always breaks off would be retried for ever.
  std::uint64_t furthest = offset;
  const auto track = [&](std::uint64_t start, std::string_view bytes) {
    sink(start, bytes);
    offset = start + bytes.size();
    if (offset > furthest) backoff.reset();
    furthest = std::max(furthest, offset);
  };
  for (;;) {
    // Each try starts at the Hub, because the signed URL that it redirects to expires.
    const Reply reply = http_.get(url(file.commit, file.name), offset, end, track);
    if (succeeded(reply) || (offset > 0 && offset == (end ? end : file.size))) return;
    if (!backoff.wait_after(reply)) fail(reply, file.commit, file.name);
  }
}

void Remote::read_range(const RemoteFile& file, std::uint64_t offset, std::span<std::byte> out) {
  if (out.empty()) return;
  struct Enough {};  // breaks off a server that sends the whole file
  const std::uint64_t end = offset + out.size();
  std::uint64_t reached = 0;
  const auto keep = [&](std::uint64_t start, std::string_view bytes) {
    reached = start + bytes.size();
    const std::uint64_t first = std::max(start, offset);
    const std::uint64_t last = std::min(reached, end);
    if (first < last) std::memcpy(&out[first - offset], &bytes[first - start], last - first);
    if (reached > end) throw Enough();
  };
  try {
    read(file, offset, keep, end);
  } catch (const Enough&) {
    return;
  }
  if (reached < end) fail({.failure = "the reply is too short"}, file.commit, file.name);
}

std::string Remote::url(const std::string& revision, const std::string& name) const {
  std::string path = url_escape(name);
  for (auto at = path.find("%2F"); at != path.npos; at = path.find("%2F", at)) {
    path.replace(at, 3, "/");
  }
  return fmt::format("{}/{}/resolve/{}/{}", endpoint(), repository_, url_escape(revision), path);
}

Reply Remote::head(std::string url) {
  constexpr int kMaxRedirects = 10;

  for (int redirects = 0; redirects <= kMaxRedirects; ++redirects) {
    Backoff backoff(patience_);
    Reply reply = http_.head(url);
    while (backoff.wait_after(reply)) reply = http_.head(url);

    // Follow a renamed repository within the Hub, and a mirror to the Hub. Do not follow a redirect
    // to file storage: it already holds the metadata, and storage's etag is not the file's hash.
    const auto target = http_.redirect();
    if (!target || http_.header("X-Linked-Size")) return reply;
    if (!http_.is_at_endpoint(*target) && http_.header("X-Repo-Commit")) return reply;
    url = *target;
  }
  return {.failure = "too many redirects"};
}

RemoteFile Remote::describe(const Reply& reply, const std::string& name) const {
  RemoteFile file{
      .name = name,
      .commit = http_.header("X-Repo-Commit").value_or(""),
      .etag = bare_etag(http_.header("X-Linked-Etag").value_or(http_.header("ETag").value_or(""))),
      .size = parse_size(http_.header("X-Linked-Size")),
  };
  if (!file.size && reply.status == 200) file.size = parse_size(http_.header("Content-Length"));
  if (!is_safe_name(file.commit) || !is_safe_name(file.etag)) {
    throw Error(ErrorCode::download,
                fmt::format("{} gave no usable commit and etag for {} of {}; check HF_ENDPOINT and "
                            "your proxy",
                            endpoint(), name, repository_));
  }
  return file;
}

void Remote::fail(const Reply& reply, const std::string& revision, const std::string& name) const {
  throw describe_failure(reply, {repository_, revision, name}, http_.settings());
}

}  // namespace cria::hub
