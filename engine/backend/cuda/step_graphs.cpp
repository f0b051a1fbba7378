#include "engine/backend/cuda/step_graphs.h"

#include <algorithm>
#include <utility>

namespace cria::cuda {
namespace {

// Up to this size, a step has a graph for each plan of the sampler. In a larger one, launches that
// no row needs cost too small a share to be worth more graphs.
constexpr int kMostTokensWithOwnPlans = 64;
// Graphs leave this much for the kernels that load at the first prompt, which no step can do
// without. Before CUDA 12.4's driver, a graph takes 64 KiB for each launch in it.
constexpr size_t kSpareBytes = size_t{40} << 20;

/// The plan of the graph that serves a step. A stage of the sampler that no row needs returns at
/// once, so three serve every mix of rows: greedy, top-k and top-p too, and beams too.
SamplePlan graph_plan(const DeviceStep& step, StepPart part) {
  SamplePlan plan;
  if (part == StepPart::forward) return plan;
  plan.searches = step.plan.searches || step.token_count > kMostTokensWithOwnPlans;
  plan.draws = plan.truncates = step.plan.draws || plan.searches;
  plan.masks = part == StepPart::sample;
  return plan;
}

}  // namespace

void StepGraphs::capture_size(DeviceStep step) {
  for (const SampleMode mode : {SampleMode::greedy, SampleMode::draw, SampleMode::beam}) {
    const SampleRow row{.mode = mode};
    step.plan = SamplePlan({&row, 1});
    for (const StepPart part : {StepPart::whole, StepPart::forward, StepPart::sample}) {
      capture(step, part);
    }
  }
}

void StepGraphs::capture(DeviceStep step, StepPart part) {
  step.plan = graph_plan(step, part);
  const auto [entry, is_new] = graphs_.try_emplace({step.token_count, part, step.plan});
  if (!is_new) return;
  const bool has_room = std::cmp_greater_equal(
      least_of_all(peers_, static_cast<int64_t>(measure_memory().free_bytes)), kSpareBytes);
  try {
    if (!has_room) check(cudaErrorMemoryAllocation, "find room for a graph");
    entry->second = capture_graph(stream_, [&] { enqueue_(step, part); });
  } catch (const Error& error) {
    if (peers_ != nullptr && has_room) throw;
    // A fault that is not the capture's own comes back at the first plain launch.
    static_cast<void>(cudaGetLastError());
    if (first_failure_.empty()) first_failure_ = error.what();
  }
}

bool StepGraphs::launch(const DeviceStep& step, StepPart part) const {
  const auto entry = graphs_.find({step.token_count, part, graph_plan(step, part)});
  if (entry == graphs_.end() || !entry->second) return false;
  check(cudaGraphLaunch(entry->second.get(), stream_), "launch a decode step");
  return true;
}

size_t StepGraphs::failures() const {
  return std::ranges::count_if(graphs_, [](const auto& entry) { return !entry.second; });
}

}  // namespace cria::cuda
