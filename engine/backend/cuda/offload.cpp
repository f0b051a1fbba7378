#include "engine/backend/cuda/offload.h"

#include <algorithm>
#include <vector>

#include "engine/backend/cuda/resources.h"
#include "engine/backend/cuda/weights.h"

namespace cria::cuda {
namespace {

using Matrices = std::vector<const Tensor*>;

/// What one block can leave on the host.
struct Movable {
  std::vector<Matrices> matmuls;  ///< Or a table, which is no matmul of the layers.
  double read_share = 1;          ///< By a lone token.
  bool is_table = false;
};

Movable table_of(const Tensor& table, bool is_read_whole) {
  return {{{&table}}, is_read_whole ? 1.0 : 1.0 / std::max(table.rows, 1), true};
}

Movable movable_of(const Attention& block) {
  return {{{&block.query.weight, &block.key.weight, &block.value.weight}, {&block.output.weight}}};
}
Movable movable_of(const Mlp& block) {
  return {{{&block.gate.weight, &block.up.weight}, {&block.down.weight}}};
}
Movable movable_of(const LayerEmbeddings& block) { return table_of(block.tokens, false); }
Movable movable_of(const LayerInput& block) { return {{{&block.gate}, {&block.down.weight}}}; }
Movable movable_of(const Experts& block) {
  Movable movable{{{}, {}}, block.chosen_share()};
  for (const Experts::Expert& expert : block.experts) {
    movable.matmuls[0].insert(movable.matmuls[0].end(), {&expert.gate, &expert.up});
    movable.matmuls[1].push_back(&expert.down);
  }
  return movable;
}

std::vector<Movable> in_order_of_leaving(const Model& model) {
  std::vector<Movable> all;
  model.for_each_layer_block([&](const auto& block) { all.push_back(movable_of(block)); });
  all.push_back(table_of(model.embedding.tokens, model.tied() && !model.head.pools));
  if (!model.tied()) all.push_back(table_of(model.head.weight, true));
  std::ranges::stable_sort(all, {}, &Movable::read_share);
  return all;
}

}  // namespace

Offload::Offload(const Model& model, int blocks) {
  std::vector<Movable> leaving = in_order_of_leaving(model);
  leaving.resize(blocks);
  for (const Movable& movable : leaving) {
    for (const Matrices& matmul : movable.matmuls) {
      size_t bytes = 0;
      for (const Tensor* matrix : matmul) bytes += device_bytes(*matrix);
      matrices_.insert(matmul.begin(), matmul.end());
      bytes_ += bytes;
      token_bytes_ += movable.read_share * static_cast<double>(bytes);
      if (!movable.is_table) matmul_bytes_ = std::max(matmul_bytes_, bytes);
    }
  }
}

int Offload::most_blocks(const Model& model) {
  return static_cast<int>(in_order_of_leaving(model).size());
}

double measure_bus(cudaStream_t stream) {
  constexpr size_t kBytes = size_t{16} << 20;
  constexpr const char* kAction = "measure the bus";
  DeviceMemory memory(stream);
  const std::byte* from = memory.allocate_on_host(kBytes);
  auto* to = memory.allocate<std::byte>(kBytes);
  const OwnedEvent start = make_event(cudaEventDefault);
  const OwnedEvent end = make_event(cudaEventDefault);
  // The best of several, since an idle link drops to a slower speed.
  float least_milliseconds = INFINITY;
  for (int turn = 0; turn < 4; ++turn) {
    check(cudaEventRecord(start.get(), stream), kAction);
    check(cudaMemcpyAsync(to, from, kBytes, cudaMemcpyHostToDevice, stream), kAction);
    check(cudaEventRecord(end.get(), stream), kAction);
    check(cudaEventSynchronize(end.get()), kAction);
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, start.get(), end.get()), kAction);
    least_milliseconds = std::min(least_milliseconds, milliseconds);
  }
  constexpr float kEventResolution = 1e-3F;
  return 1e3 * kBytes / std::max(least_milliseconds, kEventResolution);
}

}  // namespace cria::cuda
