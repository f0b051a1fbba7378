#include "engine/model/split.h"

#include <fmt/format.h>

#include <numeric>
#include <vector>

#include "cria/error.h"
#include "engine/model/submatrix.h"

namespace cria {
namespace {

// A matmul's width is a multiple of this.
constexpr int kLeastUnit = 8;

std::vector<int32_t> run_of(int first, int count) {
  std::vector<int32_t> indices(count);
  std::iota(indices.begin(), indices.end(), first);
  return indices;
}

Linear pick_outputs(const Linear& linear, const std::vector<int32_t>& outputs) {
  return {pick_rows(linear.weight, outputs), pick_elements(linear.bias, outputs)};
}

[[noreturn]] void refuse(const std::string& reason, int count) {
  throw Error(ErrorCode::unsupported,
              fmt::format("this model cannot be split over {} GPUs: {}", count, reason), "device");
}

/// Turns each block into its share.
struct Splitter {
  int rank;
  int count;
  int layer;

  void operator()(Attention& block) const {
    const HeadShape whole = block.heads;
    if (whole.heads % count != 0) {
      refuse(fmt::format("their number must divide its {} query heads", whole.heads), count);
    }
    const int heads = whole.heads / count;
    const int first = rank * heads;
    // A key-value head whose queries fall to several devices is copied to each. Where that leaves
    // uneven groups on a device, it is copied there again, until they are even.
    const int group = std::gcd(heads, whole.group());
    std::vector<int32_t> kv_rows;
    for (int head = first; head < first + heads; head += group) {
      const auto rows = run_of(head / whole.group() * whole.head_dim, whole.head_dim);
      kv_rows.insert(kv_rows.end(), rows.begin(), rows.end());
    }
    block.heads = {heads, heads / group, whole.head_dim};
    const int width = block.heads.q_width();
    block.query = pick_outputs(block.query, run_of(rank * width, width));
    block.key = pick_outputs(block.key, kv_rows);
    block.value = pick_outputs(block.value, kv_rows);
    block.output.weight = some_inputs(block.output.weight, rank * width, width);
  }

  void operator()(Mlp& block) const {
    const std::vector<int32_t> own = narrow(block.down.weight);
    block.gate = pick_outputs(block.gate, own);
    block.up = pick_outputs(block.up, own);
  }

  /// Every device has part of every expert, so a token's work is even wherever it is routed.
  void operator()(Experts& block) const {
    for (Experts::Expert& expert : block.experts) {
      const std::vector<int32_t> own = narrow(expert.down);
      expert.gate = pick_rows(expert.gate, own);
      expert.up = pick_rows(expert.up, own);
    }
    if (block.shared) (*this)(block.shared->mlp);
  }

  // These are too small to be worth a sum over the devices.
  void operator()(LayerEmbeddings& /*block*/) const {}
  void operator()(LayerInput& /*block*/) const {}

  /// Cuts an MLP's last matrix to a run of its stored columns, and returns the inputs that they
  /// read, in order. Runs end on the format's blocks if there are enough of those to go round.
  std::vector<int32_t> narrow(Tensor& down) const {
    const int width = down.columns;
    const int unit = width / column_block(down) >= count ? column_block(down) : kLeastUnit;
    const int units = ceil_div(width, unit);
    if (units < count) refuse(fmt::format("an MLP is only {} wide", width), count);
    // The larger shares go to each device in turn, so that their memory stays even.
    const int place = (rank + layer) % count;
    const int first = place * units / count * unit;
    const int size = std::min((place + 1) * units / count * unit, width) - first;
    std::vector<int32_t> inputs = take_column_order(down);
    down = some_inputs(down, first, size);
    if (inputs.empty()) return run_of(first, size);
    return {inputs.begin() + first, inputs.begin() + first + size};
  }
};

}  // namespace

Model share_of(const Model& model, int rank, int count) {
  Model share = model;
  for (int layer = 0; layer < share.layer_count(); ++layer) {
    for (Block& block : share.layers[layer]) std::visit(Splitter{rank, count, layer}, block);
  }
  return share;
}

}  // namespace cria
