#include "tools/server/http/listener.h"

#include <boost/asio/co_spawn.hpp>
#include <boost/asio/redirect_error.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <fmt/format.h>
#include <sys/resource.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <system_error>

#include "tools/server/request_log.h"

namespace cria::server {
namespace {

using namespace std::chrono_literals;

/// Time for cancelled requests to tell their clients. They end with the engine's present step,
/// which can take seconds on a CPU.
constexpr std::chrono::seconds kCancelTime{10};

std::string join_address(const std::string& host, int port) {
  const bool is_ipv6 = host.find(':') != std::string::npos;
  return fmt::format("{}:{}", is_ipv6 ? "[" + host + "]" : host, port);
}

tcp::acceptor listen_on(asio::io_context& loop, const std::string& host, int port) {
  error_code error;
  for (const auto& found : tcp::resolver(loop).resolve(host, std::to_string(port), error)) {
    try {
      tcp::acceptor acceptor(loop, found.endpoint());
      // Connections inherit this. Without it a token would wait for the last one's acknowledgement.
      acceptor.set_option(tcp::no_delay(true));
      acceptor.non_blocking(true);
      return acceptor;
    } catch (const boost::system::system_error& failure) {
      error = failure.code();
      // Going on to the name's next address would split the clients between two servers.
      if (error == asio::error::address_in_use) break;
    }
  }
  throw std::runtime_error(
      fmt::format("cannot listen on {}: {}", join_address(host, port), error.message()));
}

/// Raises the limit on open files, and returns how many connections fit under it.
size_t reserve_files(size_t max_queue) {
  constexpr size_t kOtherFiles = 96;  // the CUDA driver opens dozens
  constexpr size_t kLeastSpare = 32;
  constexpr size_t kMostSpare = 1024;
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = std::clamp(max_queue + kMostSpare + kOtherFiles, files.rlim_cur, files.rlim_max);
  if (setrlimit(RLIMIT_NOFILE, &files) != 0) {
    throw std::system_error(errno, std::generic_category(), "setrlimit");
  }
  if (const size_t needed = max_queue + kLeastSpare + kOtherFiles; files.rlim_cur < needed) {
    throw std::runtime_error(fmt::format("--max-queue {} needs {} open files, but ulimit -n is {}",
                                         max_queue, needed, files.rlim_cur));
  }
  return std::min(max_queue + kMostSpare, files.rlim_cur - kOtherFiles);
}

bool is_ignored(int signal) {
  struct sigaction action{};
  return sigaction(signal, nullptr, &action) == 0 && action.sa_handler == SIG_IGN;
}

/// Ends early if the timer is cancelled.
awaitable<void> sleep_on(asio::steady_timer& timer, Clock::duration time) {
  error_code ignored;
  timer.expires_after(time);
  co_await timer.async_wait(asio::redirect_error(asio::use_awaitable, ignored));
}

void rethrow(const std::exception_ptr& failure) {
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

Listener::Listener(const Options& options)
    : options_(options),
      acceptor_(listen_on(loop_, options.host, options.port)),
      max_connections_(reserve_files(options.max_queue)) {}

std::string Listener::address() const { return acceptor_.local_endpoint().address().to_string(); }

void Listener::run(Serve serve, awaitable<void> beside) {
  serve_ = std::move(serve);
  for (const int number : {SIGTERM, SIGINT}) {
    // A shell starts a background job with SIGINT ignored.
    if (!is_ignored(number)) signals_.add(number);
  }
  await_signal();
  asio::co_spawn(loop_, accept_connections(), rethrow);
  asio::co_spawn(loop_, supervise(), rethrow);
  asio::co_spawn(loop_, std::move(beside), rethrow);
  // Only now, since whoever reads this line may send a signal.
  log_line("listening on http://" + join_address(options_.host, acceptor_.local_endpoint().port()));
  try {
    loop_.run();
  } catch (const std::exception& error) {
    // Unwinding would destroy the engine before the suspended coroutines that use it.
    log_line(error.what());
    std::_Exit(1);
  }
}

awaitable<void> Listener::accept_connections() {
  asio::steady_timer pause(loop_);
  while (acceptor_.is_open()) {
    error_code error;
    tcp::socket socket(loop_);
    co_await acceptor_.async_accept(socket, asio::redirect_error(asio::use_awaitable, error));
    if (error) {  // such as the system being out of files
      co_await sleep_on(pause, 1ms);
      continue;
    }
    while (!make_room()) co_await sleep_on(pause, 1ms);
    start(std::move(socket));
  }
}

/// At the limit, closes the connection that has waited longest for its client, if any is waiting.
bool Listener::make_room() {
  if (connections_.size() < max_connections_) return true;
  Connection& stalest = **std::ranges::min_element(connections_, {}, &Connection::waiting_since);
  if (stalest.waiting_since() == Connection::kNever) return false;
  stalest.close();
  return true;
}

void Listener::start(tcp::socket socket) {
  const auto entry = connections_.insert(
      connections_.end(), std::make_shared<Connection>(std::move(socket), options_.max_body));
  if (!acceptor_.is_open()) (*entry)->drain();
  asio::co_spawn(loop_, serve_(**entry), [this, entry](const std::exception_ptr& failure) {
    (*entry)->close();
    connections_.erase(entry);
    if (!acceptor_.is_open() && connections_.empty()) tick_.cancel();
    try {
      rethrow(failure);
    } catch (const std::exception& error) {
      log_line(fmt::format("dropped a connection: {}", error.what()));
    }
  });
}

/// Enforces every deadline once a second, which is cheaper than a timer for each read and write.
awaitable<void> Listener::supervise() {
  while (acceptor_.is_open() || !connections_.empty()) {
    co_await sleep_on(tick_, 1s);
    const Clock::time_point now = Clock::now();
    for (const std::shared_ptr<Connection>& connection : connections_) {
      connection->check(now);
      if (now >= drain_end_) connection->abandon();
      if (now - kCancelTime >= drain_end_) connection->close();
    }
  }
  loop_.stop();
}

void Listener::await_signal() {
  signals_.async_wait([this](error_code error, int) {
    if (error) return;
    if (acceptor_.is_open()) {
      begin_drain();
    } else if (Clock::now() > drain_start_ + 1s) {  // timeout(1) sends its one signal twice
      drain_end_ = std::min(drain_end_, Clock::now());
    }
    tick_.cancel();
    await_signal();
  });
}

void Listener::begin_drain() {
  // Clients in the kernel's backlog have already been told that they are connected.
  for (error_code error; !error;) {
    tcp::socket socket = acceptor_.accept(error);
    if (!error && !make_room()) break;
    if (!error) start(std::move(socket));
  }
  acceptor_.close();
  for (const std::shared_ptr<Connection>& connection : connections_) connection->drain();
  drain_start_ = Clock::now();
  drain_end_ = drain_start_ + std::chrono::seconds(options_.drain_seconds);
  log_line(fmt::format("stopping; requests have {} s to finish", options_.drain_seconds));
}

}  // namespace cria::server
