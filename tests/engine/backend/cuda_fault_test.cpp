// What the engine does when the GPU is busy, small, old or lost, or a CUDA call fails.

#include <thread>

#include "engine/backend/backend.h"
#include "tests/engine/backend/cuda_spy.h"
#include "tests/support/several_gpus.h"
#include "tests/support/test_data.h"

namespace cria::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::StartsWith;

using Faults = SpiedTest;

void report_memory(size_t free_mib, size_t total_mib) {
  spy->on_memory_query = [=](size_t& free, size_t& total) {
    free = free_mib << 20;
    total = total_mib << 20;
  };
}

TEST_P(Faults, EachAllocationThatFailsIsAnErrorAndLeaksNothing) {
  const auto load_and_run = [&] {
    open({.max_batch = 2, .kv_tokens = 16}).generate(greedy("Hi", 2));
  };
  load_and_run();
  // The graphs come last.
  const int needed = spy->acquisitions - spy->captures;
  EXPECT_GT(needed, 40);
  EXPECT_EQ(spy->held, 0);
  for (int failing = 1; failing <= needed + 1; ++failing) {
    spy->acquisitions = 0;
    spy->failing_acquisition = failing;
    if (failing <= needed) {
      EXPECT_THAT(load_and_run, fails_with(ErrorCode::out_of_memory, "out of memory")) << failing;
    } else {
      EXPECT_NO_THROW(load_and_run()) << "a step can do without its graph";
    }
    EXPECT_EQ(spy->held, 0) << failing;
  }
}

TEST_P(Faults, ADefaultCacheShrinksIfLoadingTakesMoreThanWasPlanned) {
  const ModelInfo planned = Engine(model.save(), {.device = "cuda"}).info();
  spy->on_memory_query = [&](size_t& free, size_t&) {
    if (spy->held > 1) free = (size_t{64} << 20) + planned.cache_bytes / 4;
  };
  Engine engine(model.folder.path(), {.device = "cuda"});
  EXPECT_EQ(engine.info().kv_tokens, planned.kv_tokens / 4);
  EXPECT_EQ(engine.generate(greedy("Hi", 2)).choices[0].tokens.size(), 2U);
}

TEST_P(Faults, Llama8bFitsA16GbCardWithASmallerStep) {
  // Shapes alone, since the load is stopped before it reads a weight.
  const Checkpoint checkpoint =
      bench::made_up_checkpoint(config_json(bench::named_shape("llama-3.1-8b")));
  const auto load = [&](int max_step_tokens) {
    std::string ignored;
    open_backend("cuda", checkpoint,
                 {.max_batch = 64,
                  .max_step_tokens = max_step_tokens,
                  .progress = [](int64_t) { throw Error(ErrorCode::cancelled, "loading began"); }},
                 ignored);
  };
  report_memory(15'800, 16'376);
  EXPECT_THAT([&] { load(0); }, fails_with(ErrorCode::cancelled, "loading began"));
  EXPECT_THAT([&] { load(2048); }, fails_with(ErrorCode::out_of_memory, "15.43 GiB is free"));
  report_memory(11'000, 16'376);
  EXPECT_THAT([&] { load(0); }, fails_with(ErrorCode::out_of_memory, "the GPU is busy"));
}

TEST_P(Faults, AutoUsesTheCpuAndSaysWhyIfTheGpuIsTakenOrCannotRunThisBuild) {
  model.save();
  for (const auto& [call, failure] : {std::pair{"cudaSetDevice", cudaErrorDevicesUnavailable},
                                      {"cudaStreamCreateWithFlags", cudaErrorMemoryAllocation},
                                      {"cudaFuncGetAttributes", cudaErrorNoKernelImageForDevice},
                                      {"cudaFuncGetAttributes", cudaErrorUnsupportedPtxVersion}}) {
    spy->failing_call = call;
    spy->failure = failure;
    notices.clear();
    Engine engine(model.folder.path(), logging());
    EXPECT_EQ(engine.generate(greedy("Hi", 2)).choices[0].tokens.size(), 2U);
    EXPECT_THAT(notices, ElementsAre(AllOf(StartsWith("using cpu"),
                                           HasSubstr(cudaGetErrorString(failure)))));
    EXPECT_THROW(open(), Error) << "a GPU that was asked for by name";
    EXPECT_EQ(spy->held, 0);
  }
}

TEST_P(Faults, AutoUsesTheCpuIfOthersHoldTheMemoryButNotIfTheCardIsTooSmall) {
  report_memory(100, 16'000);
  EXPECT_EQ(Engine(model.save(), logging()).info().device, "cpu");
  EXPECT_THAT(notices, ElementsAre(HasSubstr("the GPU is busy, with 15.53 GiB in use")));
  const auto too_little = fails_with(ErrorCode::out_of_memory, "100.0 MiB is free");
  EXPECT_THAT([&] { open(); }, too_little);

  report_memory(100, 650);
  EXPECT_THAT([&] { return Engine(model.folder.path()); }, too_little);
}

TEST_P(Faults, ADriverBeforeCuda123GetsNoDependentLaunch) {
  spy->driver_version = 12030;
  const Result expected = open().generate(nucleus("Hello", 3, 1));
  if (spy->dependent_launches.exchange(0) == 0) GTEST_SKIP() << "this GPU has no dependent launch";
  spy->driver_version = 12020;
  expect_same_bits(open().generate(nucleus("Hello", 3, 1)), expected);
  EXPECT_EQ(spy->dependent_launches, 0);
}

TEST_P(Faults, ACaptureThatFailsIsNotTriedAgainAndChangesNoBit) {
  Request request = nucleus("Hello", 6, 1);
  request.logprobs = 0;
  const Result expected = open().generate(request);
  const int graphs = spy->captures;
  const auto expect_plain_launches = [&](const std::string& cause) {
    spy->captures = 0;
    notices.clear();
    Engine engine = open(logging());
    expect_same_bits(engine.generate(request), expected);
    EXPECT_EQ(engine.statistics().graph_launches, 0);
    EXPECT_EQ(spy->captures, graphs);
    EXPECT_THAT(notices, ElementsAre(AllOf(HasSubstr("could not be captured"), HasSubstr(cause))));
  };

  spy->failure = cudaErrorNotSupported;
  for (const char* call : {"cudaStreamBeginCapture", "cudaGraphInstantiate", "cudaGraphUpload"}) {
    SCOPED_TRACE(spy->failing_call = call);
    expect_plain_launches(cudaGetErrorString(spy->failure));
  }
  spy->failing_call.clear();
  spy->on_capture = [] {
    std::thread([] { EXPECT_NE(cudaDeviceSynchronize(), cudaSuccess); }).join();
  };
  expect_plain_launches("capture");
  EXPECT_EQ(spy->held, 0);
}

TEST_P(Faults, GraphsLeaveMemoryForTheKernelsThatLoadLater) {
  spy->on_memory_query = [](size_t& free, size_t&) {
    if (spy->captures > 0) free = static_cast<size_t>(64 - 3 * spy->captures) << 20;
  };
  Engine engine = open(logging());
  EXPECT_EQ(spy->captures, 9);
  EXPECT_THAT(notices, ElementsAre(HasSubstr("40 of 49 graphs")));
  engine.generate(greedy("Hi", 3));
  EXPECT_EQ(engine.statistics().graph_launches, 2) << "the smallest batches come first";
}

TEST_P(Faults, ALostDeviceFailsRunningWaitingAndLaterRequests) {
  {
    Engine engine = open({.max_batch = 1});
    Request request = greedy("Hello", 500);
    request.n = 1000;
    Stream running = engine.submit(request);
    Stream waiting = engine.submit(request);
    running.next();
    spy->lost_device = 0;
    const auto lost = fails_with(ErrorCode::device, "launch failure");
    EXPECT_THAT([&] { running.result(); }, lost);
    EXPECT_THAT([&] { waiting.result(); }, lost);
    EXPECT_THAT([&] { engine.generate(request); }, lost);
  }
  EXPECT_EQ(spy->held, 0);
}

CRIA_ON_CUDA(Faults);

class GroupFaults : public SpiedTest {
 protected:
  void SetUp() override {
    if (!has_gpus(2)) GTEST_SKIP() << "too few GPUs";
  }

  static auto fails_on_gpu(const std::string& ordinal, const std::string& cause) {
    return ::testing::ThrowsMessage<Error>(
        ::testing::ContainsRegex("^cuda:" + ordinal + ": .*" + cause));
  }

  static Engine open_on_two() {
    return Engine(test_data() / "parity/tiny_llama",
                  {.device = first_gpus(2), .max_batch = 1, .kv_tokens = 16, .threads = 2});
  }
};

TEST_P(GroupFaults, EachAllocationThatFailsIsAnErrorAndLeaksNothing) {
  const auto load_and_run = [] { open_on_two().generate(greedy("Hi", 2)); };
  load_and_run();
  const int needed = spy->acquisitions;
  EXPECT_GT(needed, 100);
  EXPECT_EQ(spy->held, 0);
  for (int failing = 1; failing <= needed; ++failing) {
    spy->acquisitions = 0;
    spy->failing_acquisition = failing;
    EXPECT_THAT(load_and_run, fails_on_gpu("[01]", "out of memory")) << failing;
    EXPECT_EQ(spy->held, 0) << failing;
  }
}

TEST_P(GroupFaults, GraphsAndPagesThatOneGpuHasNoRoomForAreLeftOutOnAll) {
  spy->on_memory_query = [](size_t& free, size_t&) {
    int ordinal = 0;
    EXPECT_EQ(cudaGetDevice(&ordinal), cudaSuccess);
    if (ordinal == 1 && spy->held > 20) free = 0;
  };
  Engine engine(test_data() / "parity/tiny_qwen3", logging({.device = first_gpus(2)}));
  EXPECT_EQ(engine.info().kv_tokens, kPageTokens);
  EXPECT_EQ(engine.generate(greedy("Hi", 3)).choices[0].tokens.size(), 3U);
  EXPECT_EQ(engine.statistics().graph_launches, 0);
}

TEST_P(GroupFaults, ALostGpuFailsTheEngineByName) {
  {
    Engine engine = open_on_two();
    spy->lost_device = 1;
    EXPECT_THAT([&] { engine.generate(greedy("Hi", 3)); }, fails_on_gpu("1", "launch failure"));
    EXPECT_FALSE(engine.status().ok());
  }
  EXPECT_EQ(spy->held, 0);
}

CRIA_ON_CUDA(GroupFaults);

}  // namespace
}  // namespace cria::testing
