// Drives many streams from one Asio thread. The last to arrive is urgent, and so does not wait its
// turn.

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <cria/engine.h>
#include <unistd.h>

#include <cstdint>
#include <iostream>
#include <map>
#include <string>

namespace {

class Replies {
 public:
  // Asio closes the descriptor that it is given, so it gets a copy.
  explicit Replies(boost::asio::io_context& loop) : signal_(loop, dup(wakeup_.descriptor())) {}

  void add(std::uint64_t number, cria::Stream stream) {
    wakeup_.watch(stream, number);
    streams_.emplace(number, std::move(stream));
  }

  void wait() {
    signal_.async_wait(signal_.wait_read, [this](const boost::system::error_code& error) {
      if (error) return;
      for (const std::uint64_t number : wakeup_.take()) read(number);
      if (!streams_.empty()) wait();
    });
  }

 private:
  void read(std::uint64_t number) {
    cria::Stream& stream = streams_.at(number);
    while (stream.wait_for({})) {
      if (stream.next()) continue;  // a window or a socket would be given each part
      const cria::Result result = stream.result();
      std::cout << "Reply " << number << " waited " << result.timings.queue_seconds
                << " s:" << result.choices[0].text << '\n';
      streams_.erase(number);
      return;
    }
  }

  cria::Wakeup wakeup_;
  boost::asio::posix::stream_descriptor signal_;
  std::map<std::uint64_t, cria::Stream> streams_;
};

}  // namespace

int main(int argc, char** argv) try {
  constexpr int kStreams = 24;
  cria::Engine engine(argc > 1 ? argv[1] : ".", {.max_batch = 8});
  boost::asio::io_context loop;
  Replies replies(loop);
  for (int number = 1; number <= kStreams; ++number) {
    const bool is_urgent = number == kStreams;
    replies.add(number, engine.submit({.prompt = "The number " + std::to_string(number) + " is",
                                       .max_tokens = is_urgent ? 1 : 12,
                                       .stop = {"\n"},
                                       .priority = is_urgent ? -1 : 0}));
  }
  replies.wait();
  loop.run();
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
