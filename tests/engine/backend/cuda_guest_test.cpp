// The engine and a program that uses CUDA itself leave each other alone.

#include <future>

#include "tests/engine/backend/cuda_spy.h"

namespace cria::testing {
namespace {

using Guest = SpiedTest;

/// Every kind of decode step, at several batch sizes.
std::vector<Request> every_kind_of_step() {
  std::vector<Request> requests(6, nucleus("Hi", 4, 1));
  requests[0].sampling = {.temperature = 0};
  requests[1].sampling.top_p = 1;
  requests[1].n = 3;
  requests[2].n = 20;
  requests[3].n = 70;  // past cria's own matmul, to cuBLAS
  requests[4].regex = "[a-z]{9}";
  requests[4].ignore_eos = false;
  requests[5].sampling = {.temperature = 0};
  requests[5].num_beams = 2;
  return requests;
}

TEST_P(Guest, AHostMayCaptureInGlobalModeWhileTheEngineLoadsAndRuns) {
  Request request = nucleus("Hello", 6, 1);
  request.logprobs = 0;
  const Result expected = open().generate(request);

  cudaStream_t stream = nullptr;
  void* data = nullptr;
  ASSERT_EQ(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), cudaSuccess);
  ASSERT_EQ(cudaMalloc(&data, 4), cudaSuccess);
  ASSERT_EQ(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), cudaSuccess);
  Engine engine = open(logging());
  expect_same_bits(engine.generate(request), expected);
  EXPECT_EQ(cudaMemsetAsync(data, 0, 4, stream), cudaSuccess);
  cudaGraph_t graph = nullptr;
  ASSERT_EQ(cudaStreamEndCapture(stream, &graph), cudaSuccess);

  EXPECT_THAT(notices, ::testing::IsEmpty());
  expect_same_bits(engine.generate(request), expected);
  EXPECT_EQ(cudaGraphDestroy(graph), cudaSuccess);
  EXPECT_EQ(cudaFree(data), cudaSuccess);
  EXPECT_EQ(cudaStreamDestroy(stream), cudaSuccess);
}

TEST_P(Guest, AHostMaySynchroniseTheDeviceAtAnyTimeAfterLoading) {
  Engine engine = open({.max_batch = 80});
  spy->captures = 0;
  auto running = std::async(std::launch::async, [&] {
    for (const Request& request : every_kind_of_step()) engine.generate(request);
  });
  while (running.wait_for(std::chrono::milliseconds(1)) == std::future_status::timeout) {
    ASSERT_EQ(cudaDeviceSynchronize(), cudaSuccess);
  }
  running.get();
  EXPECT_EQ(spy->captures, 0);
}

TEST_P(Guest, EveryKindOfDecodeStepFindsItsGraphAndSleepsWhileItWaits) {
  Engine engine = open({.max_batch = 80});
  spy->spinning_waits = spy->acquisitions = 0;
  for (const Request& request : every_kind_of_step()) {
    const Statistics before = engine.statistics();
    engine.generate(request);
    const Statistics after = engine.statistics();
    const int64_t decode_steps = after.decode_steps - before.decode_steps;
    EXPECT_GE(decode_steps, 3);
    EXPECT_EQ(after.graph_launches - before.graph_launches, decode_steps * (request.regex ? 2 : 1));
  }
  EXPECT_EQ(spy->spinning_waits, 0);
  EXPECT_EQ(spy->acquisitions, 0);
  EXPECT_EQ(spy->launches_with_no_carveout, 0);
}

TEST_P(Guest, TheLargestBatchPinsLittleAndTakesFewGraphs) {
  open({.max_batch = 4096, .kv_tokens = 4096});
  EXPECT_LT(spy->pinned_bytes, size_t{40} << 20);
  EXPECT_LT(spy->captures, 200);
}

TEST_P(Guest, WeightsAreSentFromPinnedMemoryWithNoWaitBetweenThem) {
  open();
  const int waits = spy->spinning_waits.exchange(0);
  spy->pageable_bytes_sent = 0;
  ModelShape deeper = tiny_shape();
  deeper.layers = 6;
  const Engine engine(TinyModel(deeper).save(), {.device = "cuda", .kv_tokens = 2048});
  EXPECT_LE(spy->spinning_waits, waits);
  EXPECT_LT(spy->pageable_bytes_sent, 1024U) << "only RoPE's frequencies and the EOS ids";
}

CRIA_ON_CUDA(Guest);

}  // namespace
}  // namespace cria::testing
