// The library leaves its host's threads, signals and floating-point state alone, and survives what
// hosts do: ending threads, forking, exiting, and calling on small stacks.

#include <fmt/format.h>
#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cfenv>
#include <csignal>
#include <fstream>
#include <functional>
#include <optional>
#include <set>
#include <thread>

#include "cria/c_api.h"
#include "cria/estimate.h"
#include "cria/json.h"
#include "engine/runtime/exit_hook.h"
#include "tests/engine/engine_test.h"

namespace cria::testing {
namespace {

using ::testing::ExitedWithCode;

class Hosts : public EngineTest {
 protected:
  // A child that is started afresh, rather than forked, can use the GPU.
  Hosts() { GTEST_FLAG_SET(death_test_style, "threadsafe"); }

  /// It runs for longer than any test.
  static Request endless() {
    Request request = nucleus("Hi", 200, 1);
    request.n = 1024;
    return request;
  }

  static Request of_classes() {
    return {.prompt = "Hi", .max_tokens = 9, .sampling = {.seed = 1}, .regex = R"(\w\s\d\W)"};
  }
};

pthread_t start_posix_thread(std::function<void()>& work) {
  const auto run = [](void* given) -> void* {
    (*static_cast<std::function<void()>*>(given))();
    return nullptr;
  };
  pthread_t thread{};
  EXPECT_EQ(pthread_create(&thread, nullptr, run, &work), 0);
  return thread;
}

std::set<std::filesystem::path> running_threads() {
  return {std::filesystem::directory_iterator("/proc/self/task"), {}};
}

/// All of them, for a thread that has ended.
uint64_t blocked_signals(const std::filesystem::path& thread) {
  std::ifstream status(thread / "status");
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("SigBlk:")) return std::stoull(line.substr(7), nullptr, 16);
  }
  return UINT64_MAX;
}

TEST_P(Hosts, TheEnginesThreadsTakeNoSignals) {
  const std::set<std::filesystem::path> before = running_threads();
  const uint64_t own = blocked_signals("/proc/thread-self");
  Engine engine = open({.threads = 3});
  engine.generate({.prompt = "Hi", .max_tokens = 1, .regex = "a" + std::string(70'000, '|')});
  EXPECT_EQ(blocked_signals("/proc/thread-self"), own);
  int threads = 0;
  for (const std::filesystem::path& thread : running_threads()) {
    if (before.contains(thread)) continue;
    ++threads;
    for (const int signal : {SIGTERM, SIGINT, SIGHUP, SIGUSR1, SIGCHLD, SIGALRM, SIGRTMIN}) {
      EXPECT_TRUE(blocked_signals(thread) >> (signal - 1) & 1) << thread << " takes " << signal;
    }
  }
  EXPECT_GE(threads, 2);
}

TEST_P(Hosts, TheFloatingPointStateIsNeitherChangedNorObeyed) {
  const std::filesystem::path& folder = model.save();
  const auto run = [&] {
    Engine engine(folder, {.device = GetParam(), .kv_tokens = 2048, .threads = 2});
    return engine.generate(json::parse_request(
        R"({"prompt": "Hello", "max_tokens": 6, "temperature": 0.7, "top_p": 0.9, "seed": 1,
            "logprobs": 0, "echo": true, "json_schema": {"type": "number", "maximum": 0.1}})"));
  };
  const Result expected = run();
  std::thread([&] {
    std::feclearexcept(FE_ALL_EXCEPT);
    std::fesetround(FE_UPWARD);
    feenableexcept(FE_ALL_EXCEPT);
    const int traps = fegetexcept();  // not every processor has them
    const Result result = run();
    EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT), 0);
    EXPECT_EQ(std::fegetround(), FE_UPWARD);
    EXPECT_EQ(fegetexcept(), traps);
    expect_same_bits(result, expected);
  }).join();
}

TEST_P(Hosts, AThreadMayBeEndedInACallbackOrCancelledWhileItWaits) {
  const std::string options = fmt::format(R"({{"device": "{}", "kv_tokens": 2048}})", GetParam());
  const std::unique_ptr<cria_engine, void (*)(cria_engine*)> engine(
      cria_engine_open(model.save().c_str(), options.c_str(), nullptr), cria_engine_close);
  const char* request = R"({"prompt": "Hi", "n": 1024, "max_tokens": 200, "ignore_eos": true})";

  // This is how Python ends a daemon thread that calls back while the interpreter exits.
  std::function<void()> exits = [&] {
    cria_generate(
        engine.get(), request, [](const char*, void* value) -> int { pthread_exit(value); }, &model,
        nullptr);
  };
  void* ending = nullptr;
  pthread_join(start_posix_thread(exits), &ending);
  EXPECT_EQ(ending, &model);

  std::function<void()> waits = [&] {
    pthread_cancel(pthread_self());  // it acts at the first wait
    cria_generate(engine.get(), request, nullptr, nullptr, nullptr);
  };
  pthread_join(start_posix_thread(waits), &ending);
  EXPECT_EQ(ending, PTHREAD_CANCELED);

  // Both requests were cancelled, or this one would wait for them.
  cria_free(cria_generate(engine.get(), R"({"prompt": "Hi", "max_tokens": 1})", nullptr, nullptr,
                          nullptr));
  const std::unique_ptr<char, void (*)(char*)> status(cria_engine_status(engine.get(), nullptr),
                                                      cria_free);
  EXPECT_THAT(status.get(), ::testing::HasSubstr(R"("unfinished_requests":0)"));
}

TEST_P(Hosts, ACancelWaitsWhileAnEngineOpensOrCloses) {
  model.save();
  bool has_closed = false;
  std::function<void()> work = [&] {
    pthread_cancel(pthread_self());
    open();
    has_closed = true;
    pthread_testcancel();
  };
  void* ending = nullptr;
  pthread_join(start_posix_thread(work), &ending);
  EXPECT_TRUE(has_closed);
  EXPECT_EQ(ending, PTHREAD_CANCELED);
}

TEST_P(Hosts, AfterForkTheChildGetsErrorsAndTheParentGoesOn) {
  std::optional<Engine> engine = open();
  std::optional<Stream> stream = engine->submit(endless());
  const auto in_child = [&] {
    const auto is_refused = fails_with(ErrorCode::internal, "before fork()");
    EXPECT_THAT([&] { engine->generate(of_classes()); }, is_refused);
    EXPECT_THAT([&] { (void)engine->statistics(); }, is_refused);
    EXPECT_FALSE(engine->status().ok());
    EXPECT_TRUE(stream->wait_for(std::chrono::hours(1)));
    EXPECT_THAT([&] { stream->next(); }, is_refused);
    EXPECT_THAT([&] { stream->result(); }, is_refused);
    stream.reset();
    engine.reset();
    return HasFailure() ? 1 : 0;
  };
  const pid_t child = fork();
  if (child == 0) _exit(in_child());
  int status = 0;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_TRUE(ExitedWithCode(0)(status)) << status;
  stream.reset();
  EXPECT_EQ(engine->generate(greedy("Hi", 3)).choices[0].tokens.size(), 3U);
}

/// Is destroyed after the statics that the library first makes later, and after CUDA's teardown.
struct LastWords {
  LastWords() = default;
  LastWords(const LastWords&) = delete;
  LastWords& operator=(const LastWords&) = delete;
  ~LastWords() {  // NOLINT(bugprone-exception-escape): that would fail the test, as it should
    if (say) say();
  }

  std::function<void()> say;
} last_words;

TEST_P(Hosts, ExitIsSafeWithARequestRunningAndOneSentFromADestructor) {
  const auto host = [&] {
    // As with a global that `main` fills in, the engine is still there during `exit`.
    Engine& engine = *new Engine(open());
    std::filesystem::remove_all(model.folder.path());
    const std::string expected = engine.generate(of_classes()).choices[0].text;
    Stream& running = *new Stream(engine.submit(endless()));
    running.next();
    last_words.say = [&engine, &running, expected] {
      Request request = of_classes();
      request.cache_salt = "so that it is parsed again";
      try {
        const bool had_ended = engine.status().unfinished_requests == 0;
        running.cancel();
        const bool is_same = engine.generate(request).choices[0].text == expected;
        std::fputs(is_same && !had_ended ? "served" : "wrong", stderr);
      } catch (const Error& error) {
        std::fputs(engine.status().unfinished_requests == 0 ? error.what() : "running", stderr);
      }
    };
    std::exit(0);
  };
  EXPECT_EXIT(host(), ExitedWithCode(0), on_cuda() ? "the process is exiting" : "served");
}

TEST_P(Hosts, TheDeepestInputsNeedLittleOfTheCallersStack) {
  model.save();
  std::ofstream(model.folder.path() / "chat_template.jinja")
      << "{% macro down(n) %}{{ down(n - 1) if n else 'x' }}{% endmacro %}{{ down(depth) }}"
         "{{ messages[0].content }}";
  std::string chain = "root ::= r0\n";
  for (int rule = 0; rule < 1500; ++rule)
    chain += fmt::format("r{} ::= r{} \"a\"\n", rule, rule + 1);
  chain += "r1500 ::= \"b\"";
  std::string schema = "true";
  for (int level = 0; level < 60; ++level) schema = fmt::format(R"({{"items": {}}})", schema);

  std::function<void()> work = [&] {
    EXPECT_TRUE(estimate(model.folder.path(), {.device = GetParam(), .kv_tokens = 2048}).fits);
    Engine engine = open();
    EXPECT_EQ(engine.generate({.prompt = "Hi", .max_tokens = 3, .grammar = chain}).choices[0].text,
              "baa");
    engine.generate(json::parse_request(
        fmt::format(R"({{"prompt": "Hi", "max_tokens": 1, "json_schema": {}}})", schema)));
    engine.generate({.prompt = "Hi",
                     .max_tokens = 1,
                     .regex = std::string(64, '(') + "a" + std::string(64, ')')});
    const std::vector<Message> chat{{"user", "Hi"}};
    EXPECT_EQ(engine.render_chat(chat, R"({"depth": 50})").text, "xHi");
    EXPECT_THROW((void)engine.render_chat(chat, R"({"depth": 5000})"), Error);
  };
  // As under `ulimit -s 128`, every new thread gets this unless it asks for more.
  pthread_attr_t usual;
  pthread_attr_t small;
  ASSERT_EQ(pthread_getattr_default_np(&usual), 0);
  ASSERT_EQ(pthread_getattr_default_np(&small), 0);
  ASSERT_EQ(pthread_attr_setstacksize(&small, size_t{128} << 10), 0);
  ASSERT_EQ(pthread_setattr_default_np(&small), 0);
  pthread_join(start_posix_thread(work), nullptr);
  pthread_setattr_default_np(&usual);
}

CRIA_ON_BOTH_DEVICES(Hosts);

TEST(ExitHook, RunsOnceWhenDestroyedOrAtExitButNotAfterFork) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  const auto host = [] {
    std::atexit([] { std::fputs("earlier handler;", stderr); });
    const ExitHook kept([] { std::fputs("kept;", stderr); });
    {
      const ExitHook dropped([] { std::fputs("dropped;", stderr); });
    }
    if (const pid_t child = fork(); child != 0) waitpid(child, nullptr, 0);
    std::exit(0);
  };
  EXPECT_EXIT(host(), ExitedWithCode(0), "^dropped;earlier handler;kept;earlier handler;$");
}

}  // namespace
}  // namespace cria::testing
