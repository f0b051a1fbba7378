#include "tools/server/listener.h"

#include <fmt/format.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <list>
#include <memory>
#include <system_error>
#include <thread>

#include "tools/console/console.h"

namespace cria::server {
namespace {

using namespace std::chrono_literals;
using Serve = std::function<void(Connection&)>;

int checked(int result, const char* call) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), call);
  return result;
}

std::string join_address(const std::string& host, std::string_view port) {
  const bool is_ipv6 = host.find(':') != std::string::npos;
  return fmt::format("{}:{}", is_ipv6 ? "[" + host + "]" : host, port);
}

Descriptor listen_on(const std::string& host, const std::string& port) {
  const std::string failure = "cannot listen on " + join_address(host, port);
  const addrinfo hints{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  if (const int error = getaddrinfo(host.c_str(), port.c_str(), &hints, &found); error != 0) {
    throw std::runtime_error(fmt::format("{}: {}", failure, gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> addresses(found, freeaddrinfo);
  int error = 0;
  // A port that is taken at one of a name's addresses would split the clients between two servers.
  for (const addrinfo* address = found; address && error != EADDRINUSE;
       address = address->ai_next) {
    Descriptor listener(socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
    const int fd = listener.get();
    const int on = 1;
    // Connections inherit TCP_NODELAY, without which a token would wait for the last one's receipt.
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
        setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) == 0 &&
        bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0) {
      return listener;
    }
    error = errno;
  }
  throw std::system_error(error, std::generic_category(), failure);
}

struct Endpoint {
  std::string address;
  std::string port;
};

Endpoint endpoint_of(const Descriptor& listener) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  checked(getsockname(listener.get(), address, &size), "getsockname");
  char host[NI_MAXHOST] = "";
  char port[NI_MAXSERV] = "";
  getnameinfo(address, size, host, sizeof host, port, sizeof port, NI_NUMERICHOST | NI_NUMERICSERV);
  return {host, port};
}

/// Raises the limit on open files, and returns how many connections to hold.
size_t make_room(size_t max_queue) {
  constexpr size_t kOtherFiles = 96;  // the CUDA driver opens dozens
  constexpr size_t kLeastSpare = 32;
  constexpr size_t kMostSpare = 1024;
  rlimit files{};
  checked(getrlimit(RLIMIT_NOFILE, &files), "getrlimit");
  files.rlim_cur = std::clamp(max_queue + kMostSpare + kOtherFiles, files.rlim_cur, files.rlim_max);
  checked(setrlimit(RLIMIT_NOFILE, &files), "setrlimit");
  if (const size_t needed = max_queue + kLeastSpare + kOtherFiles; files.rlim_cur < needed) {
    throw std::runtime_error(fmt::format("--max-queue {} needs {} open files, but ulimit -n is {}",
                                         max_queue, needed, files.rlim_cur));
  }
  return std::min(max_queue + kMostSpare, files.rlim_cur - kOtherFiles);
}

/// Readable from `raise` until `clear`.
class Event {
 public:
  void raise() const { eventfd_write(get(), 1); }
  void clear() const {
    eventfd_t count = 0;
    eventfd_read(get(), &count);
  }
  [[nodiscard]] int get() const { return counter_.get(); }

 private:
  Descriptor counter_{checked(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "eventfd")};
};

/// From now on, SIGTERM and SIGINT raise this event.
const Event& catch_signals() {
  static const Event signalled;
  for (const int number : {SIGTERM, SIGINT}) {
    // A background job is started to ignore SIGINT.
    if (std::signal(number, [](int) { signalled.raise(); }) == SIG_IGN)
      std::signal(number, SIG_IGN);
  }
  return signalled;
}

/// Accepts connections, and watches them all for hang-ups so that their own threads can sleep.
class Loop {
 public:
  Loop(Descriptor listener, size_t capacity, const Serve& serve)
      : listener_(std::move(listener)), capacity_(capacity), serve_(serve) {
    watch(listener_.get(), EPOLLIN, &listener_);
    watch(signalled_.get(), EPOLLIN, &signalled_);
    watch(client_ended_.get(), EPOLLIN, &client_ended_);
  }

  void run(std::chrono::seconds drain_time) {
    while (!handle_events(Clock::time_point::max())) continue;
    while (accept_client()) continue;
    listener_ = Descriptor();
    draining_.raise();
    console::report(fmt::format("stopping; requests have {} s to finish", drain_time.count()));

    const Clock::time_point start = Clock::now();
    while (!clients_.empty() && Clock::now() < start + drain_time) {
      // A further signal ends the wait, but timeout(1) sends its one signal twice.
      if (handle_events(start + drain_time) && Clock::now() > start + 1s) break;
    }
    for (Client& client : clients_) client.connection.abandon();
    // Time to end the present step, which can take seconds on a CPU, and tell the clients.
    const Clock::time_point end = Clock::now() + 10s;
    while (!clients_.empty() && Clock::now() < end) handle_events(end);
  }

 private:
  struct Client {
    Client(Descriptor socket, int draining) : connection(std::move(socket), draining) {}
    ~Client() { connection.cut(); }

    Connection connection;
    std::atomic<bool> ended = false;
    std::jthread thread;
  };

  void watch(int descriptor, uint32_t events, const void* source) const {
    epoll_event event{.events = events, .data = {.ptr = const_cast<void*>(source)}};
    checked(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, descriptor, &event), "epoll_ctl");
  }

  /// Waits for one event, and returns whether it was a signal.
  bool handle_events(Clock::time_point deadline) {
    epoll_event event{};
    if (epoll_wait(epoll_.get(), &event, 1, milliseconds_until(deadline)) != 1) return false;
    void* const source = event.data.ptr;
    if (source == &signalled_) {
      signalled_.clear();
    } else if (source == &listener_) {
      // The client stays in the backlog until there is room.
      if (!accept_client()) std::this_thread::sleep_for(1ms);
    } else if (source == &client_ended_) {
      client_ended_.clear();
      clients_.remove_if([](const Client& client) { return client.ended.load(); });
    } else {
      static_cast<Connection*>(source)->abandon();
    }
    return source == &signalled_;
  }

  /// Cuts the connection that has waited longest for its client, if any is waiting.
  bool evict() {
    const auto since = [](const Client& client) { return client.connection.waiting_since(); };
    Client& stalest = *std::ranges::min_element(clients_, {}, since);
    if (since(stalest) == Clock::time_point::max()) return false;
    stalest.connection.cut();
    return true;
  }

  bool accept_client() {
    if (clients_.size() >= capacity_ && !evict()) return false;
    Descriptor socket(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (socket.get() < 0) return false;
    Client& client = clients_.emplace_back(std::move(socket), draining_.get());
    try {
      watch(client.connection.socket(), EPOLLRDHUP | EPOLLONESHOT, &client.connection);
      client.thread = std::jthread([this, &client] { serve(client); });
    } catch (const std::system_error& error) {
      console::report(fmt::format("dropped a connection: {}", error.what()));
      clients_.pop_back();
    }
    return true;
  }

  void serve(Client& client) const {
    try {
      serve_(client.connection);
    } catch (const std::exception& error) {
      console::report(fmt::format("dropped a connection: {}", error.what()));
    }
    client.ended = true;
    client_ended_.raise();
  }

  Descriptor listener_;
  size_t capacity_;
  const Serve& serve_;
  Descriptor epoll_{checked(epoll_create1(EPOLL_CLOEXEC), "epoll_create1")};
  const Event& signalled_ = catch_signals();
  Event client_ended_;
  Event draining_;
  std::list<Client> clients_;
};

}  // namespace

Listener::Listener(const Options& options)
    : socket_(listen_on(options.host, std::to_string(options.port))),
      host_(options.host),
      capacity_(make_room(options.max_queue)),
      drain_time_(options.drain_seconds) {}

std::string Listener::address() const { return endpoint_of(socket_).address; }

void Listener::run(const Serve& serve) && {
  const std::string where = join_address(host_, endpoint_of(socket_).port);
  Loop loop(std::move(socket_), capacity_, serve);
  // Only now, since whoever reads this line may send a signal.
  console::report("listening on http://" + where);
  loop.run(drain_time_);
}

}  // namespace cria::server
