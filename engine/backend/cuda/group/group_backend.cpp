#include "engine/backend/cuda/group/group_backend.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdlib>
#include <optional>
#include <utility>

#include "engine/backend/cuda/cuda_backend.h"
#include "engine/backend/cuda/group/group_plan.h"
#include "engine/backend/cuda/group/peers.h"
#include "engine/backend/cuda/start_gpu.h"
#include "engine/base/parsing.h"
#include "engine/base/quote.h"

namespace cria::cuda {
namespace {

std::chrono::duration<double> stated_timeout() {
  const char* stated = std::getenv("CRIA_GPU_TIMEOUT_SECONDS");
  if (stated == nullptr || *stated == '\0') return std::chrono::seconds(120);
  const double seconds = parse_number<double>(stated).value_or(0);
  if (!(seconds > 0)) {
    throw Error(
        ErrorCode::invalid_option,
        "CRIA_GPU_TIMEOUT_SECONDS must be a number of seconds above 0, got " + quote(stated));
  }
  return std::chrono::duration<double>(seconds);
}

std::vector<std::string> names_of(std::span<const int> ordinals) {
  std::vector<std::string> names;
  for (const int ordinal : ordinals) names.push_back(fmt::format("cuda:{}", ordinal));
  return names;
}

/// NCCL connects the GPUs and allocates at the first collective of each range of sizes. That has to
/// come before the cache takes what is left, and before any capture.
void warm_up(const Peers& peers, cudaStream_t stream, size_t most_values, bool gathers) {
  DeviceMemory memory(stream);
  auto* values = memory.allocate_zeroed<float>(most_values);
  auto* all = memory.allocate<float>(gathers ? most_values * peers.count : 0);
  peers.threads.meet(peers.rank);  // none starts a collective that a failed rank would never join
  for (size_t count = most_values; count > 0; count /= 4) {
    if (gathers) {
      peers.all_gather(values, all, count, stream);
    } else {
      peers.all_reduce(values, count, stream);
    }
  }
  check(cudaStreamSynchronize(stream), "try a sum over the GPUs");
}

/// Fails the group if the rank's collectives do, and aborts them once the group has failed, so that
/// the rank's own thread stops waiting. That thread cannot: the abort waits for it to end its
/// graphs.
void watch(const std::stop_token& stop, const Peers& peers, int ordinal) {
  while (!peers.threads.wait_for_failure(stop)) {
    if (stop.stop_requested()) return;
    try {
      peers.communicator.check_progress();
    } catch (const Error&) {
      peers.threads.fail(peers.rank, std::current_exception());
    }
  }
  // Or the abort would start a context on GPU 0. On a lost GPU it fails, and the abort is still
  // due.
  static_cast<void>(cudaSetDevice(ordinal));
  peers.communicator.abort();
}

/// All that the ranks' threads use, since one that hangs in the driver outlives the back end.
struct Group {
  struct Rank {
    RankPlan plan;
    std::atomic<size_t> loaded_bytes = 0;
    StartedGpu gpu;
    std::optional<Peers> peers;
    std::optional<Thread> watchdog;
    std::unique_ptr<CudaBackend> backend;
    StepResult result;
  };

  explicit Group(std::span<const int> gpus)
      : ordinals(gpus.begin(), gpus.end()),
        ranks(gpus.size()),
        threads(names_of(gpus), stated_timeout()) {}

  std::vector<int> ordinals;
  std::vector<std::unique_ptr<Communicator>> communicators;
  std::vector<Rank> ranks;
  Step step;
  RowInspection inspection;
  RankThreads threads;
};

struct CloseGroup {
  void operator()(Group* group) const {
    // No communicator ends until every rank's steps and graphs have.
    const auto unload = [group](int rank) { group->ranks[rank].backend.reset(); };
    const auto disconnect = [group](int rank) {
      Group::Rank& own = group->ranks[rank];
      own.watchdog.reset();
      if (!group->communicators.empty()) group->communicators[rank].reset();
      own.gpu = {};
    };
    if (group->threads.clean_up(unload) && group->threads.clean_up(disconnect)) delete group;
  }
};

class GroupBackend final : public Backend {
 public:
  GroupBackend(std::span<const int> ordinals, GroupPlan plan, size_t weight_bytes)
      : info_(std::move(plan.info)), group_(new Group(ordinals)) {
    for (size_t rank = 0; rank < ordinals.size(); ++rank) {
      group_->ranks[rank].plan = std::move(plan.ranks[rank]);
    }
    connect();
    load(weight_bytes);
    const BackendInfo& loaded = first().backend->info();
    info_.capacity = loaded.capacity;
    info_.notices = loaded.notices;
    const size_t planned_details = first().plan.gpu.info.details.size();
    info_.details.insert(info_.details.end(),
                         loaded.details.begin() + static_cast<ptrdiff_t>(planned_details),
                         loaded.details.end());
  }

  [[nodiscard]] const BackendInfo& info() const override { return info_; }
  [[nodiscard]] DeviceCounts counts() const override { return first().backend->counts(); }

  void launch(const Step& step) override {
    group_->threads.throw_if_failed();  // a rank may then still be reading the last step
    group_->step = step;
    on_each([](Group& group, Group::Rank& own) { own.backend->launch(group.step); });
  }

  void sample_masked(const Step& step) override {
    group_->threads.throw_if_failed();
    group_->step = step;
    on_each([](Group& group, Group::Rank& own) { own.backend->sample_masked(group.step); });
  }

  void collect(StepResult& result) override {
    on_each([](Group&, Group::Rank& own) { own.backend->collect(own.result); });
    std::swap(result, first().result);
  }

  [[nodiscard]] RowInspection inspect(int row) override {
    on_each([row](Group& group, Group::Rank& own) {
      if (own.peers->rank == 0) group.inspection = own.backend->inspect(row);
    });
    return std::move(group_->inspection);
  }

  void set_trial(const Trial& trial) override {
    on_each([trial](Group&, Group::Rank& own) { own.backend->set_trial(trial); });
  }

 private:
  [[nodiscard]] Group::Rank& first() const { return group_->ranks.front(); }

  template <class Task>
  void on_each(const Task& task) {
    group_->threads.run(
        [task, group = group_.get()](int rank) { task(*group, group->ranks[rank]); });
  }

  void connect() {
    Group* group = group_.get();
    group->threads.run([group](int rank) {
      group->ranks[rank].gpu = start_gpu(group->ordinals[rank]);
      group->threads.meet(rank);
      try {
        if (rank == 0) group->communicators = Communicator::connect(group->ordinals);
      } catch (const Error&) {
        group->threads.fail(std::nullopt, std::current_exception());  // NCCL does not say which
      }
    });
    const RankPlan& plan = first().plan;
    const size_t most_values = most_summed_values(plan.share.model, info_.capacity);
    group->threads.run([group, most_values, gathers = sums_in_order(plan.options)](int rank) {
      Group::Rank& own = group->ranks[rank];
      const Peers& peers = own.peers.emplace(rank, static_cast<int>(group->ranks.size()),
                                             *group->communicators[rank], group->threads);
      own.watchdog.emplace([&peers, ordinal = group->ordinals[rank]](const std::stop_token& stop) {
        watch(stop, peers, ordinal);
      });
      warm_up(peers, own.gpu.stream.get(), most_values, gathers);
    });
  }

  /// The first rank's progress stands for the whole model's.
  void load(size_t weight_bytes) {
    Group* group = group_.get();
    const LoadProgress report = first().plan.options.progress;
    const double scale = static_cast<double>(weight_bytes) /
                         static_cast<double>(first().plan.share.model.weight_bytes());
    const auto load_share = [group](int rank) {
      Group::Rank& own = group->ranks[rank];
      own.plan.options.progress = [group, &own](size_t loaded) {
        group->threads.note_progress();
        own.loaded_bytes = loaded;
      };
      own.backend =
          std::make_unique<CudaBackend>(std::move(own.gpu.stream), own.gpu.queue, own.plan.gpu,
                                        own.plan.share, own.plan.options, &*own.peers);
      own.plan.share = {};  // which holds the files open
    };
    report(0);
    group->threads.run(load_share, [&] {
      report(std::llround(scale * static_cast<double>(first().loaded_bytes)));
    });
    report(weight_bytes);
  }

  BackendInfo info_;
  std::unique_ptr<Group, CloseGroup> group_;
};

}  // namespace

std::unique_ptr<Backend> open_group(std::span<const int> ordinals, const Checkpoint& checkpoint,
                                    const BackendOptions& options) {
  return std::make_unique<GroupBackend>(ordinals, plan_group(ordinals, checkpoint, options),
                                        checkpoint.model.weight_bytes());
}

}  // namespace cria::cuda
