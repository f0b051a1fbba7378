#include <poll.h>

#include <map>

#include "cria/c_api.h"
#include "tests/engine/engine_test.h"

namespace cria::testing {
namespace {

bool is_readable(int descriptor, int milliseconds) {
  pollfd entry{.fd = descriptor, .events = POLLIN};
  return poll(&entry, 1, milliseconds) == 1;
}

constexpr int kUntilItHangs = 120'000;

class Wakeups : public ::testing::Test {
 protected:
  TinyModel model;
  Engine engine{model.save(),
                {.device = "cpu", .max_batch = 4, .threads = 1, .reproducible = true}};
  Wakeup wakeup;
};

TEST_F(Wakeups, OneThreadReadsManyStreamsAndNeverWaitsInOne) {
  const auto request = [](uint64_t number) { return nucleus("Hi", 12, number); };
  std::map<uint64_t, Stream> streams;
  std::map<uint64_t, std::vector<Token>> tokens;
  for (uint64_t number = 0; number < 20; ++number)
    wakeup.watch(streams.emplace(number, engine.submit(request(number))).first->second, number);
  while (!streams.empty()) {
    ASSERT_TRUE(is_readable(wakeup.descriptor(), kUntilItHangs));
    for (const uint64_t number : wakeup.take()) {
      for (Stream& stream = streams.at(number); stream.wait_for({});) {
        const std::optional<Delta> delta = stream.next();
        if (!delta) {
          streams.erase(number);
          break;
        }
        tokens[number].push_back(delta->tokens.at(0));
      }
    }
  }
  for (uint64_t number = 0; number < 20; ++number)
    EXPECT_EQ(tokens[number], engine.generate(request(number)).choices[0].tokens);
}

TEST_F(Wakeups, AReadyStreamIsGivenOnceAndADroppedOneNever) {
  EXPECT_FALSE(is_readable(wakeup.descriptor(), 0));
  Stream kept = engine.submit(greedy("Hi", 2));
  kept.result();
  wakeup.watch(kept, 1);
  wakeup.watch(kept, 2);
  {
    Stream dropped = engine.submit(greedy("Hi", 2));
    wakeup.watch(dropped, 3);
    dropped.result();
  }
  EXPECT_THAT(wakeup.take(), ::testing::ElementsAre(2));
  EXPECT_FALSE(is_readable(wakeup.descriptor(), 0));

  Stream outliving = engine.submit(greedy("Hi", 20));
  Wakeup().watch(outliving, 4);
  EXPECT_EQ(outliving.result().choices[0].tokens.size(), 20);
}

TEST_F(Wakeups, CHasOne) {
  const std::unique_ptr<cria_engine, void (*)(cria_engine*)> opened(
      cria_engine_open(model.folder.path().c_str(), R"({"device": "cpu"})", nullptr),
      cria_engine_close);
  const std::unique_ptr<cria_wakeup, void (*)(cria_wakeup*)> signal(cria_wakeup_open(nullptr),
                                                                    cria_wakeup_close);
  const std::unique_ptr<cria_stream, void (*)(cria_stream*)> stream(
      cria_submit(opened.get(), R"({"prompt": "Hi", "max_tokens": 1})", nullptr),
      cria_stream_close);
  EXPECT_EQ(cria_wakeup_watch(signal.get(), nullptr, 1, nullptr), nullptr);
  ASSERT_NE(cria_wakeup_watch(signal.get(), stream.get(), UINT64_MAX, nullptr), nullptr);
  ASSERT_TRUE(is_readable(cria_wakeup_descriptor(signal.get()), kUntilItHangs));
  const std::unique_ptr<char, void (*)(char*)> tags(cria_wakeup_take(signal.get(), nullptr),
                                                    cria_free);
  EXPECT_STREQ(tags.get(), "[18446744073709551615]");
  EXPECT_EQ(cria_stream_wait(stream.get(), 0), 1);
}

}  // namespace
}  // namespace cria::testing
