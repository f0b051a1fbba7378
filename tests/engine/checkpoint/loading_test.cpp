// Progress, cancellation and memory, from loading an engine to destroying it.

#include <malloc.h>

#include <fstream>
#include <thread>

#include "tests/engine/engine_test.h"

namespace cria::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

int64_t heap_bytes() {
  const struct mallinfo2 heap = mallinfo2();
  return static_cast<int64_t>(heap.uordblks + heap.hblkhd);
}

/// A number from /proc/self/status, such as "VmRSS:" in KiB.
int64_t process_status(const std::string& name) {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != name) {
  }
  int64_t value = 0;
  status >> value;
  return value;
}

using Loading = EngineTest;

TEST_P(Loading, ReportsProgressFromNothingToAllTheWeights) {
  std::vector<uint64_t> loaded;
  uint64_t total = 0;
  const Engine engine = open({.on_progress = [&](uint64_t bytes, uint64_t all) {
    loaded.push_back(bytes);
    total = all;
  }});
  size_t weights = 0;
  for (const auto& entry : model.tensors) weights += entry.second.values.size();
  EXPECT_EQ(total, 2 * weights);
  EXPECT_EQ(engine.info().weight_bytes, total);
  EXPECT_GT(loaded.size(), 8U);
  EXPECT_TRUE(std::ranges::is_sorted(loaded));
  EXPECT_EQ(loaded.front(), 0U);
  EXPECT_EQ(loaded.back(), total);
}

TEST_P(Loading, StopsWhenAskedToOrWhenACallbackThrows) {
  std::stop_source source;
  int calls = 0;
  const auto stop_at_third = [&](uint64_t, uint64_t) {
    if (++calls == 3) source.request_stop();
  };
  EXPECT_THAT([&] { open({.on_progress = stop_at_third, .stop_token = source.get_token()}); },
              fails_with(ErrorCode::cancelled, "cancelled"));
  EXPECT_EQ(calls, 3);

  const auto give_up = [](auto...) { throw std::runtime_error("mine"); };
  EXPECT_THAT([&] { open({.on_progress = give_up}); }, fails_with(ErrorCode::internal, "mine"));
  EXPECT_THAT([&] { open({.kv_tokens = 16, .on_log = give_up}); },
              fails_with(ErrorCode::internal, "mine"));
}

TEST_P(Loading, ALoadedEngineNoLongerDependsOnItsFiles) {
  Request request = greedy("Hello", 4);
  request.logprobs = 0;
  const Result expected = open().generate(request);
  Engine engine = open();
  const std::filesystem::path weights = model.folder.path() / "model.safetensors";
  // In place, as `cp` does.
  std::ofstream(weights) << std::string(model.safetensors(Dtype::bf16).size(), '\x3C');
  expect_same_bits(engine.generate(request), expected);
  std::filesystem::resize_file(weights, 0);
  expect_same_bits(engine.generate(request), expected);
  for (const auto& open_file : std::filesystem::directory_iterator("/proc/self/fd")) {
    std::error_code ignored;
    EXPECT_NE(std::filesystem::read_symlink(open_file, ignored), weights);
  }
}

TEST_P(Loading, AFileThatIsOverwrittenWhileItLoadsIsAnError) {
  const std::string whole = model.safetensors(Dtype::bf16);
  for (const size_t new_size : {whole.size(), size_t{0}}) {
    const std::filesystem::path weights = model.save() / "model.safetensors";
    // A file's time moves in ticks of a few milliseconds.
    std::filesystem::last_write_time(weights, {});
    const auto overwrite = [&](uint64_t loaded, uint64_t) {
      if (loaded > 0) std::ofstream(weights) << std::string(new_size, '\x3C');
    };
    EXPECT_THAT([&] { open({.on_progress = overwrite}); },
                fails_with(ErrorCode::invalid_checkpoint, "changed while it was being read"));
  }
}

TEST_P(Loading, TheContextShrinksToTheCacheAndSaysSo) {
  std::vector<std::string> notices;
  const Engine engine = open(
      {.kv_tokens = 100, .on_log = [&](std::string_view line) { notices.emplace_back(line); }});
  EXPECT_EQ(engine.info().kv_tokens, 112);
  EXPECT_EQ(engine.info().max_context, 112);
  EXPECT_THAT(notices, ElementsAre(HasSubstr("112 tokens, not 512")));
}

TEST_P(Loading, TooLittleMemoryIsRefusedWithTheFigures) {
  ModelShape shape = tiny_shape();
  shape.attention = {64, 64, 128};
  shape.hidden_size = 8;
  TinyModel wide(shape);
  EXPECT_THAT([&] { return Engine(wide.save(), {.device = GetParam(), .kv_tokens = 1 << 28}); },
              fails_with(ErrorCode::out_of_memory, "for a cache of 268435456 tokens"));
}

TEST_P(Loading, ABudgetIsCheckedBeforeAnyWeightLoadsAndShrinksADefaultCache) {
  EngineOptions options{.device = GetParam()};
  const ModelInfo unlimited = Engine(model.save(), options).info();
  options.memory_budget =
      unlimited.weight_bytes + unlimited.working_bytes + unlimited.cache_bytes / 4;
  const ModelInfo limited = Engine(model.folder.path(), options).info();
  EXPECT_EQ(limited.kv_tokens, unlimited.kv_tokens / 4);
  EXPECT_LE(limited.weight_bytes + limited.working_bytes + limited.cache_bytes,
            options.memory_budget);

  options.kv_tokens = unlimited.kv_tokens;
  options.on_progress = [](uint64_t, uint64_t) { ADD_FAILURE() << "loading began"; };
  EXPECT_THAT([&] { return Engine(model.folder.path(), options); },
              fails_with(ErrorCode::out_of_memory, "memory_budget is"));
}

TEST_P(Loading, ADraftModelCountsTowardsTheBudgetAndTheProgress) {
  // A default step would shrink to fit.
  const ModelInfo alone =
      Engine(model.save(), {.device = GetParam(), .max_step_tokens = 192}).info();
  std::vector<uint64_t> loaded;
  EngineOptions options{
      .device = GetParam(),
      .memory_budget = 2 * (alone.weight_bytes + alone.working_bytes) + alone.cache_bytes,
      .max_step_tokens = 192,
      .on_progress = [&](uint64_t bytes, uint64_t) { loaded.push_back(bytes); },
      .draft = model.folder.path()};
  const ModelInfo both = Engine(model.folder.path(), options).info();
  EXPECT_EQ(both.weight_bytes, 2 * alone.weight_bytes);
  EXPECT_LE(both.weight_bytes + both.working_bytes + both.cache_bytes, options.memory_budget);
  EXPECT_TRUE(std::ranges::is_sorted(loaded));
  EXPECT_EQ(loaded.back(), both.weight_bytes);

  options.memory_budget = 2 * (alone.weight_bytes + alone.working_bytes);
  EXPECT_THAT([&] { return Engine(model.folder.path(), options); },
              fails_with(ErrorCode::out_of_memory, "for the draft model"));
}

TEST_P(Loading, ACacheShareLiftsTheDefaultCapOnAGpuAlone) {
  model.shape.max_context = 8192;
  const int modest = Engine(model.save(), {.device = GetParam(), .max_batch = 9}).info().kv_tokens;
  const Engine engine(model.folder.path(),
                      {.device = GetParam(), .max_batch = 9, .cache_share = 0.8});
  EXPECT_EQ(modest, 65536);
  EXPECT_EQ(engine.info().kv_tokens, on_cuda() ? 9 * 8192 : modest);
}

CRIA_ON_BOTH_DEVICES(Loading);

class Memory : public ::testing::Test {
 protected:
  void SetUp() override {
    // A sanitizer's allocator holds freed memory back, and leaves the C library's heap empty.
    if (heap_bytes() == 0) GTEST_SKIP() << "the allocator has been replaced";
  }
};

TEST_F(Memory, RepeatedLoadingAndUnloadingReturnsEverything) {
  TinyModel model;
  model.save();
  // On a thread that ends, since the allocator counts a thread's cache of freed blocks as in use.
  const auto cycle = [&](int times) {
    const std::jthread thread([&] {
      for (int i = 0; i < times; ++i) {
        Engine engine(model.folder.path(), {.device = "cpu", .threads = 2});
        engine.generate(nucleus("Hello", 20, 1));
        engine.submit(nucleus("Hello", 500, 1)).next();
      }
    });
  };
  cycle(20);
  const int64_t heap = heap_bytes();
  const int64_t resident = process_status("VmRSS:");
  const int64_t threads = process_status("Threads:");
  cycle(100);
  // The allocator's own lists move by a few KiB. One engine alone takes hundreds.
  EXPECT_LT(heap_bytes() - heap, 8 << 10);
  EXPECT_LT(process_status("VmRSS:") - resident, 2 << 10);
  EXPECT_LE(process_status("Threads:"), threads + 2);  // the last engine's may still be listed
}

TEST_F(Memory, LoadingPeaksAtOneCopyOfTheWeights) {
  ModelShape shape = tiny_shape();
  shape.vocab_size = 50'000;
  TinyModel model(shape);
  model.tokenizer_size = 300;
  model.save(Dtype::f32);
  malloc_trim(0);
  std::ofstream("/proc/self/clear_refs") << 5;  // resets the peak
  const int64_t before = process_status("VmHWM:");
  const Engine engine(model.folder.path(), {.device = "cpu", .threads = 2});
  const auto weight_kib = static_cast<double>(engine.info().weight_bytes >> 10);
  EXPECT_LT(process_status("VmHWM:") - before, 1.3 * weight_kib);
}

TEST_F(Memory, TenThousandQueuedRequestsCostLittleEachAndNothingAfterwards) {
  TinyModel model;
  Engine engine(model.save(), {.device = "cpu"});
  const auto flood = [&] {
    const int64_t before = heap_bytes();
    std::vector<Stream> streams;
    streams.reserve(10'000);
    for (int i = 0; i < 10'000; ++i) {
      streams.push_back(engine.submit(nucleus(std::to_string(i) + " is the number", 4, i)));
    }
    const int64_t queued = heap_bytes() - before;
    for (Stream& stream : streams) ASSERT_EQ(stream.result().choices[0].tokens.size(), 4U);
    EXPECT_LT(std::max(queued, heap_bytes() - before) / 10'000, 2048);
  };
  flood();
  const int64_t heap = heap_bytes();
  flood();
  // Only the lists of waiting requests may have grown, by a pointer or two for each.
  EXPECT_LT(heap_bytes() - heap, 64 * 10'000);
  EXPECT_EQ(engine.statistics().kv_tokens_in_use, 0);
}

}  // namespace
}  // namespace cria::testing
