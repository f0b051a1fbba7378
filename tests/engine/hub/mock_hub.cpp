#include "tests/engine/hub/mock_hub.h"

#include <httplib.h>

#include <stdexcept>
#include <utility>

namespace cria::testing {

MockHub::MockHub() : server_(std::make_unique<httplib::Server>()) {
  server_->Get("/(.+?)/resolve/(refs/pr/1|[^/]+)/(.+)",
               [this](const auto& request, auto& response) { answer(request, response); });
  server_->Get("/api/models/(.+?)/revision/(.+)",
               [this](const auto& request, auto& response) { answer(request, response); });
  server_->set_tcp_nodelay(true);
  port_ = server_->bind_to_any_port("127.0.0.1");
  if (port_ < 0) throw std::runtime_error("cannot listen on loopback");
  thread_ = std::thread([this] { server_->listen_after_bind(); });
  // stop() does nothing to a server that has not begun to run.
  while (!server_->is_running()) std::this_thread::yield();
}

MockHub::~MockHub() {
  server_->stop();
  thread_.join();
}

std::string MockHub::url() const { return "http://127.0.0.1:" + std::to_string(port_); }

std::vector<MockHub::Seen> MockHub::take_requests() {
  const std::lock_guard lock(mutex_);
  return std::exchange(seen_, {});
}

void MockHub::answer(const httplib::Request& request, httplib::Response& response) {
  const std::lock_guard lock(mutex_);
  seen_.push_back({request.method, request.target, request.get_header_value("Range"),
                   request.get_header_value("Authorization")});
  if (on_request) on_request(seen_.back());
  // httplib would cut the body to the range itself, which leaves no way to get that wrong.
  const_cast<httplib::Request&>(request).ranges.clear();

  const std::string repository = request.matches[1];
  const std::string revision = request.matches[2];
  const bool wants_list = request.target.starts_with("/api/");
  const std::string name = wants_list ? "" : request.matches[3].str();
  const auto refuse = [&](int status, const std::string& code) {
    response.status = status;
    if (sends_error_codes && !code.empty()) response.set_header("X-Error-Code", code);
  };
  if (!upstream_url.empty()) return response.set_redirect(upstream_url + request.target, 308);
  // Not set_header(), which in newer versions drops a value that has a control character.
  for (const auto& [key, value] : refusal.headers) response.headers.emplace(key, value);
  if (refusal.status != 0) return refuse(refusal.status, refusal.code);
  if (repository == "old-name") {
    std::string target = request.target;
    return response.set_redirect(
        target.replace(target.find(repository), repository.size(), "owner/model"), 307);
  }
  if (repository != "owner/model") return refuse(401, "");
  if (revision != "main" && revision != "refs/pr/1" && revision != commit) {
    return refuse(404, "RevisionNotFound");
  }
  if (wants_list) return response.set_content(listing(), "application/json");
  if (files.contains(name) || sends_commit_with_errors)
    response.set_header("X-Repo-Commit", commit);
  if (!files.contains(name)) return refuse(404, "EntryNotFound");

  const File& file = files.at(name);
  if (!storage_url.empty() && (name.ends_with(".safetensors") || name.ends_with(".gguf"))) {
    response.set_header("X-Linked-Etag", '"' + file.etag + '"');
    response.set_header("X-Linked-Size", std::to_string(file.contents.size()));
    response.set_header("ETag", "\"of-the-redirect\"");
    return response.set_redirect(storage_url + request.target, 302);
  }
  response.set_header("ETag", "W/\"" + file.etag + '"');
  send_file(name, request, response);
}

std::string MockHub::listing() const {
  std::string entries;
  for (const auto& [name, file] : files) {
    entries += std::string(entries.empty() ? "" : ",") + R"({"rfilename": ")" + name + R"("})";
  }
  return R"({"sha": ")" + commit + R"(", "siblings": [)" + entries + "]}";
}

void MockHub::send_file(const std::string& name, const httplib::Request& request,
                        httplib::Response& response) {
  Fault fault;
  if (request.method == "GET" && !faults[name].empty()) {
    fault = faults[name].front();
    faults[name].pop_front();
  }
  if (fault.status != 0) {
    response.status = fault.status;
    return response.set_content("<h1>An error page</h1>", "text/html");
  }

  std::string body = fault.body.empty() ? files.at(name).contents : fault.body;
  response.status = 200;
  if (request.has_header("Range") && !fault.ignore_range) {
    const std::string range = request.get_header_value("Range").substr(6);
    const std::size_t start = std::stoul(range);
    const std::size_t last =
        range.ends_with('-') ? body.size() - 1 : std::stoul(range.substr(range.find('-') + 1));
    response.status = 206;
    response.set_header("Content-Range", "bytes " + std::to_string(start) + "-" +
                                             std::to_string(last) + "/" +
                                             std::to_string(body.size()));
    body = body.substr(start, last + 1 - start);
  }
  if (fault.cut_after == 0) return response.set_content(body, "application/octet-stream");
  response.set_content_provider(
      body.size(), "application/octet-stream",
      [start = body.substr(0, fault.cut_after)](std::size_t, std::size_t, httplib::DataSink& sink) {
        sink.write(start.data(), start.size());
        return false;
      });
}

}  // namespace cria::testing
