#pragma once

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace httplib {
class Server;
struct Request;
struct Response;
}  // namespace httplib

namespace cria::testing {

/// A Hub on loopback that serves one repository, "owner/model". Tests change its public members
/// only while no request is in flight.
class MockHub {
 public:
  struct File {
    std::string contents;
    std::string etag;
  };

  /// What goes wrong with one GET.
  struct Fault {
    int status = 0;             ///< Answer with this status and an error page.
    std::size_t cut_after = 0;  ///< Close the connection after this many bytes.
    bool ignore_range = false;
    std::string body;  ///< Send this in place of the file.
  };

  struct Refusal {
    int status = 0;
    std::string code;
    std::map<std::string, std::string> headers;
  };

  struct Seen {
    std::string method;
    std::string target;  ///< As sent, still percent-encoded.
    std::string range;
    std::string authorization;
  };

  MockHub();
  ~MockHub();

  [[nodiscard]] std::string url() const;
  /// The requests since the last call.
  std::vector<Seen> take_requests();

  std::string commit = std::string(40, 'a');
  std::map<std::string, File> files;
  std::map<std::string, std::deque<Fault>> faults;  ///< By file; each is used once.
  Refusal refusal;                                  ///< If it has a status, the answer to all.
  std::string storage_url;                          ///< If set, where weights redirect to.
  std::string upstream_url;                         ///< If set, where everything redirects to.
  bool sends_error_codes = true;
  bool sends_commit_with_errors = true;
  /// Called before each answer, one at a time. It may change the other members.
  std::function<void(const Seen&)> on_request;

 private:
  void answer(const httplib::Request& request, httplib::Response& response);
  [[nodiscard]] std::string listing() const;
  void send_file(const std::string& name, const httplib::Request& request,
                 httplib::Response& response);

  std::unique_ptr<httplib::Server> server_;
  int port_ = 0;
  std::mutex mutex_;
  std::vector<Seen> seen_;
  std::thread thread_;
};

}  // namespace cria::testing
