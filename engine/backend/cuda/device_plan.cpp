#include "engine/backend/cuda/device_plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <ranges>

#include "engine/backend/cuda/weights.h"
#include "engine/backend/cuda/workspace.h"
#include "engine/backend/cuda_module.h"
#include "engine/backend/fit_capacity.h"
#include "engine/backend/step_costs.h"
#include "engine/base/host_limits.h"
#include "engine/base/readable.h"

namespace cria::cuda {
namespace {

// For what the driver allocates itself: kernels as they load, graphs, cuBLAS's handle.
constexpr size_t kDriverReserveBytes = size_t{128} << 20;
// For NCCL's buffers and kernels. An estimate: they grow with the number of links.
constexpr size_t kNcclReserveBytes = size_t{512} << 20;
// About what a card has in use when it is idle, our own context included.
constexpr size_t kIdleBytes = size_t{512} << 20;
// For `BackendInfo::context_costs`. An estimate for an H100: 240 TFLOP/s and 3 TB/s.
constexpr double kFlopsPerByte = 80;

/// An estimate for an H100, by which 64 sequences take 1.75 times as long as one in 16 bits. With
/// fewer bytes to read a step is shorter, and a token's arithmetic is not.
double token_cost(const Model& model) {
  const auto sixteen_bit_bytes = static_cast<double>(model.parameters() * sizeof(Bits16));
  return 0.012 * sixteen_bit_bytes / static_cast<double>(model.weight_bytes()) +
         expert_token_cost(model);
}

Capacity fit_within(const Queue& queue, size_t free_bytes, const std::string& device,
                    const Checkpoint& checkpoint, const BackendOptions& options,
                    const Offload& offload) {
  const bool takes_share = options.cache_share > 0;
  const AttentionLayout layout(checkpoint.model, options);
  const auto tokens_in_memory = static_cast<int>(
      std::clamp<size_t>(free_bytes / layout.cache.token_bytes(), 1, kMaxKvTokens));
  const Capacity wanted = wanted_capacity(checkpoint.model, options, kDefaultGpuStepTokens,
                                          takes_share ? tokens_in_memory : kDefaultKvTokens);
  const auto working_bytes = [&](const Capacity& capacity) {
    DeviceMemory working = DeviceMemory::measuring();
    const Workspace measured(working, queue, checkpoint, layout, options, capacity, offload);
    return working.bytes() + kDriverReserveBytes + (options.gpus > 1 ? kNcclReserveBytes : 0);
  };
  const std::string name = "GPU memory on " + device;
  const size_t weight_bytes = device_weight_bytes(checkpoint.model) - offload.bytes();
  MemoryBudget budget{.memory = name,
                      .free_bytes = free_bytes,
                      .weight_bytes = weight_bytes,
                      .working_bytes = working_bytes};
  if (takes_share) budget.cache_share = options.cache_share;
  return fit_capacity(wanted, options, budget);
}

/// The least that leaves room for the cache, whose size the options state. Each step of a prompt
/// brings the layers' matrices over, so none of those goes without making room for whole steps.
Offload choose_offload(const Queue& queue, size_t free_bytes, const Checkpoint& checkpoint,
                       const BackendOptions& options) {
  const Model& model = checkpoint.model;
  const auto step_tokens_with = [&](const Offload& offload) {
    try {
      return fit_within(queue, free_bytes, "", checkpoint, options, offload).step_tokens;
    } catch (const Error& error) {
      if (error.code() != ErrorCode::out_of_memory) throw;
      return 0;
    }
  };
  int least = 0;
  for (Offload tables; tables.matmul_bytes() == 0; tables = Offload(model, ++least)) {
    if (step_tokens_with(tables) > 0) return tables;
  }
  const int whole_step = wanted_capacity(model, options, kDefaultGpuStepTokens).step_tokens;
  const auto is_too_few = [&](int blocks) {
    return step_tokens_with({model, blocks}) < whole_step;
  };
  const auto counts = std::views::iota(least, Offload::most_blocks(model));
  const auto too_few = std::ranges::partition_point(counts, is_too_few) - counts.begin();
  return {model, least + static_cast<int>(too_few)};
}

/// Sets the figures for a step that waits for the bus, beside which all else costs less.
void account_for_bus(const Model& model, const Offload& offload, double bus_rate,
                     BackendInfo& info) {
  constexpr double kCardRate = 1e12;  // about that of the cards that need to offload
  const double longer = std::max(kCardRate / bus_rate - 1, 0.0);
  const auto active_bytes = static_cast<double>(model.active_bytes());
  info.offloaded_bytes = offload.bytes();
  info.bus_tokens_per_second = bus_rate / offload.token_bytes();
  info.slowdown = 1 + longer * offload.token_bytes() / active_bytes;
  // Experts go before other matrices, and another token brings more of them over.
  if (const auto expert_bytes = static_cast<double>(model.chosen_expert_bytes());
      expert_bytes > 0) {
    const double share_on_host = std::min(offload.token_bytes() / expert_bytes, 1.0);
    info.token_cost += expert_token_cost(model) * longer * share_on_host;
  }
  info.token_cost /= info.slowdown;
  for (ContextCost& cost : info.context_costs) {
    cost.read /= info.slowdown;
    cost.token /= info.slowdown;
  }
}

void require_host_room(const Offload& offload) {
  const size_t free_bytes = offload.bytes() > 0 ? free_host_memory() : 0;
  if (offload.bytes() <= free_bytes) return;
  throw Error(ErrorCode::out_of_memory,
              fmt::format("not enough host memory to offload: {} is free and {} is needed",
                          readable_bytes(free_bytes), readable_bytes(offload.bytes())));
}

Capacity fit_to_memory(const Queue& queue, const MemoryState& memory, const std::string& device,
                       const Checkpoint& checkpoint, const BackendOptions& options,
                       const Offload& offload) {
  try {
    return fit_within(queue, memory.free_bytes, device, checkpoint, options, offload);
  } catch (const Error& refusal) {
    const size_t used_bytes = memory.total_bytes - memory.free_bytes;
    if (used_bytes <= kIdleBytes) throw;
    try {
      fit_within(queue, memory.total_bytes - kIdleBytes, device, checkpoint, options, offload);
    } catch (const Error&) {
      throw refusal;  // NOLINT(misc-throw-by-value-catch-by-reference): it has the real figures
    }
    throw GpuUnavailable(refusal.code(), fmt::format("{}; the GPU is busy, with {} in use",
                                                     refusal.what(), readable_bytes(used_bytes)));
  }
}

std::string cuda_version(cudaError_t (*ask)(int*)) {
  int version = 0;
  check(ask(&version), "ask CUDA's version");
  return fmt::format("CUDA {}.{}", version / 1000, version % 1000 / 10);
}

std::string driver_version() {
  std::string release;
  std::ifstream("/sys/module/nvidia/version") >> release;
  return release + (release.empty() ? "for " : ", for ") + cuda_version(cudaDriverGetVersion);
}

std::string dependent_launch_state(const Queue& queue) {
  if (queue.code_architecture < 90)
    return "off: it needs sm_90 or newer, in the card and the build";
  if (!queue.chained) return "off: it needs a driver for CUDA 12.3 or newer";
  return queue.tuning.dependent_launch != 0 ? "on" : "off, as the environment asks";
}

}  // namespace

GpuPlan plan_device(const Queue& queue, const MemoryState& memory, const Checkpoint& checkpoint,
                    const BackendOptions& given) {
  const Model& model = checkpoint.model;
  const BackendOptions options = given.offload ? with_offload_cache(model, given) : given;
  int ordinal = 0;
  cudaDeviceProp card{};
  check(cudaGetDevice(&ordinal), "find the current device");
  check(cudaGetDeviceProperties(&card, ordinal), "describe the device");
  const std::string device = fmt::format("cuda:{}", ordinal);
  Offload offload;
  if (options.offload) offload = choose_offload(queue, memory.free_bytes, checkpoint, options);
  BackendInfo info{
      .device = device,
      .device_name = card.name,
      .capacity = fit_to_memory(queue, memory, device, checkpoint, options, offload),
      .asynchronous = true,
      .token_cost = token_cost(model),
      .context_costs = context_costs(model, options, kFlopsPerByte),
      .details = {
          {"card",
           fmt::format("{}, sm_{}{}, {} multiprocessors, {} of {} free", card.name, card.major,
                       card.minor, queue.multiprocessors, readable_bytes(memory.free_bytes),
                       readable_bytes(memory.total_bytes))},
          {"driver", driver_version()},
          {"runtime", cuda_version(cudaRuntimeGetVersion)},
          {"kernels", fmt::format("compiled for sm_{} by CUDA {}.{}", queue.code_architecture,
                                  CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10)},
          {"dependent launch", dependent_launch_state(queue)},
          {"launch settings", queue.tuning.to_string()}}};
  require_host_room(offload);
  if (offload.bytes() > 0) account_for_bus(model, offload, measure_bus(queue.stream), info);
  return {std::move(info), std::move(offload)};
}

KvCache allocate_cache(DeviceMemory& memory, const CacheLayout& layout,
                       const BackendOptions& options, const Peers* peers, Capacity& capacity) {
  if (options.kv_tokens == 0) {
    constexpr size_t kStillReserved = kDriverReserveBytes / 2;
    const size_t left = std::max(measure_memory().free_bytes, kStillReserved) - kStillReserved;
    const size_t pages =
        std::clamp<size_t>(left / capacity.page_bytes, capacity.groups(), capacity.pages);
    resize_cache(capacity, static_cast<int>(least_of_all(peers, static_cast<int64_t>(pages))));
  }
  const size_t pages = capacity.pages;
  KvCache cache{layout.slabs, layout.slab_bytes, capacity.pages};
  cache.data = memory.allocate<std::byte>(layout.slabs * pages * layout.slab_bytes);
  cache.history = memory.allocate<int32_t>(pages * kPageTokens);
  return cache;
}

}  // namespace cria::cuda
