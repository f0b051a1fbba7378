// The library leaves its host's signals and threads alone.

#include <dlfcn.h>
#include <netdb.h>
#include <pthread.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <fstream>
#include <set>

#include "tests/engine/hub/hub_fixture.h"

namespace {

constexpr const char* kMockHost = "hub.test";
std::atomic<int> lookups_with_signals_blocked = 0;
std::atomic<int> lookups_open_to_signals = 0;
thread_local int dispositions_set = 0;

bool blocks_sigterm() {
  sigset_t mask;
  pthread_sigmask(SIG_SETMASK, nullptr, &mask);
  return sigismember(&mask, SIGTERM) == 1;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" CRIA_API int getaddrinfo(const char* host, const char* service, const addrinfo* hints,
                                    addrinfo** found) {
  if (host != nullptr && std::strcmp(host, kMockHost) == 0) {
    ++(blocks_sigterm() ? lookups_with_signals_blocked : lookups_open_to_signals);
    host = "127.0.0.1";
  }
  const auto real = reinterpret_cast<decltype(&getaddrinfo)>(dlsym(RTLD_NEXT, "getaddrinfo"));
  return real(host, service, hints, found);
}

extern "C" CRIA_API int sigaction(int number, const struct sigaction* action,
                                  struct sigaction* before) noexcept {
  if (action != nullptr) ++dispositions_set;
  const auto real = reinterpret_cast<decltype(&sigaction)>(dlsym(RTLD_NEXT, "sigaction"));
  return real(number, action, before);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace cria::testing {
namespace {

namespace fs = std::filesystem;

class HubGuest : public HubFixture {
 protected:
  void SetUp() override { ASSERT_TRUE(is_replaced("getaddrinfo") && is_replaced("sigaction")); }

  /// Returns what a thread that does `work` ends with.
  static void* exit_value_of(std::function<void()> work) {
    const auto run = [](void* function) -> void* {
      (*static_cast<std::function<void()>*>(function))();
      return nullptr;
    };
    pthread_t thread{};
    void* value = nullptr;
    EXPECT_EQ(pthread_create(&thread, nullptr, run, &work), 0);
    pthread_join(thread, &value);
    return value;
  }

  static std::set<fs::path> threads_that_take_sigterm() {
    std::set<fs::path> threads;
    for (const fs::path& thread : fs::directory_iterator("/proc/self/task")) {
      std::ifstream status(thread / "status");
      for (std::string line; std::getline(status, line);) {
        if (!line.starts_with("SigBlk:")) continue;
        if ((std::stoull(line.substr(7), nullptr, 16) >> (SIGTERM - 1) & 1) == 0) {
          threads.insert(thread);
        }
      }
    }
    return threads;
  }
};

TEST_F(HubGuest, ItsOwnThreadsTakeNoSignals) {
  server.sends_error_codes = false;  // so that each start asks for the absent files, on threads
  hub::resolve(kModel);
  const std::set<fs::path> of_host = threads_that_take_sigterm();
  std::set<fs::path> seen = of_host;
  int questions = 0;
  server.on_request = [&](const MockHub::Seen& request) {
    // While this one is unanswered, its thread is alive. The others may be exiting.
    if (!request.target.ends_with("generation_config.json")) return;
    ++questions;
    seen.merge(threads_that_take_sigterm());
  };
  hub::resolve(kModel);
  EXPECT_EQ(questions, 1);
  EXPECT_EQ(seen, of_host);
}

TEST_F(HubGuest, LibcurlsThreadTakesNoSignalsAndTheCallersStillDoes) {
  const std::string url = server.url();
  set_variable("HF_ENDPOINT", "http://" + (kMockHost + url.substr(url.rfind(':'))));
  hub::resolve(kModel, {.on_progress = [](const auto&) { EXPECT_FALSE(blocks_sigterm()); }});
  EXPECT_GT(lookups_with_signals_blocked, 0);
  EXPECT_EQ(lookups_open_to_signals, 0);
}

TEST_F(HubGuest, NoSignalsDispositionChangesEvenForAMoment) {
  server.files["m-Q8_0.gguf"] = {"gguf", "opaque-gguf"};
  dispositions_set = 0;
  // The second time, one of its connections is never used.
  for (int time = 0; time < 2; ++time) hub::resolve("owner/model:Q8_0");
  EXPECT_EQ(dispositions_set, 0);
}

TEST_F(HubGuest, ACancelledThreadEndsAfterTheCall) {
  fs::path snapshot;
  const auto cancel = [](const hub::Progress&) { pthread_cancel(pthread_self()); };
  EXPECT_EQ(exit_value_of([&] {
              snapshot = hub::resolve(kModel, {.on_progress = cancel});
              pthread_testcancel();
            }),
            PTHREAD_CANCELED);
  EXPECT_TRUE(read_file(snapshot / kWeightsFile) == weights());
}

TEST_F(HubGuest, TheCallbackMayEndItsThreadAsPythonDoesAtExit) {
  int marker = 0;
  const auto leave = [&](const hub::Progress& progress) {
    if (progress.file == kWeightsFile) pthread_exit(&marker);
  };
  EXPECT_EQ(exit_value_of([&] { hub::resolve(kModel, {.on_progress = leave}); }), &marker);
  EXPECT_TRUE(read_file(hub::resolve(kModel) / kWeightsFile) == weights());
}

}  // namespace
}  // namespace cria::testing
