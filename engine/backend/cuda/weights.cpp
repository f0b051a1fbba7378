#include "engine/backend/cuda/weights.h"

#include <algorithm>
#include <numeric>
#include <utility>

#include "engine/backend/read_weights.h"
#include "engine/base/host_limits.h"
#include "kernels/cuda/quantised/pack.h"

namespace cria::cuda {
namespace {

// A thread copies about 5 GB/s out of the page cache, and PCIe 5 carries about 50.
constexpr int kMostReaders = 16;
constexpr int kHalfTile = TilePacker::kRows / 2;

int reader_count(int threads) { return std::min(thread_count(threads), kMostReaders); }

int rows_of(std::span<const Tensor* const> parts) {
  int rows = 0;
  for (const Tensor* part : parts) rows += part->rows;
  return rows;
}

int input_count(const Tensor& matrix) {
  const int inputs = matrix.quantised ? matrix.quantised->inputs : 0;
  return inputs > 0 ? inputs : matrix.columns;
}

/// Whether a pair's high row lies in the next tensor, as an up row follows its gate row. The two
/// then share tiles.
bool pairs_span(std::span<const Tensor* const> parts, int pair_distance) {
  return parts.size() == 2 && pair_distance == parts[0]->rows;
}

size_t packed_bytes(const Tensor& tensor, int rows) {
  return ceil_div(rows, TilePacker::kRows) *
         TilePacker(tensor.quantised->format, tensor.columns).tile_bytes();
}

/// Reads the tiles of one tensor, or of two whose rows are paired with each other.
class TileReader {
 public:
  TileReader(std::span<const Tensor* const> parts, int pair_distance)
      : first_(*parts.front()), distance_(pair_distance) {
    for (const Tensor* part : parts) readers_.push_back(part->quantised->open());
  }

  /// Rows past the tensor's end are zeros.
  [[nodiscard]] std::vector<QuantisedRow> read(int tile) const {
    std::vector<QuantisedRow> rows(TilePacker::kRows,
                                   QuantisedRow(first_.quantised->format, first_.columns));
    const auto read_half = [&](const RowReader& reader, int first, int at) {
      const int count = std::min(kHalfTile, first_.rows - first);
      if (count > 0) reader(first, std::span(rows).subspan(at, count));
    };
    const int pair = tile * kHalfTile;
    const int low = pair + pair / distance_ * distance_;
    read_half(readers_.front(), low, 0);
    read_half(readers_.back(), readers_.size() == 2 ? low : low + distance_, kHalfTile);
    return rows;
  }

 private:
  const Tensor& first_;
  int distance_;
  std::vector<RowReader> readers_;
};

bool formats_share_a_matmul(std::span<const Tensor* const> parts, int pair_distance) {
  const auto is_quantised = [](const Tensor* part) { return part->quantised != nullptr; };
  if (std::ranges::none_of(parts, is_quantised)) return true;
  if (!std::ranges::all_of(parts, is_quantised)) return false;
  return !pairs_span(parts, pair_distance) ||
         parts[0]->quantised->format == parts[1]->quantised->format;
}

bool share_a_matmul(std::span<const Tensor* const> parts, int pair_distance) {
  if (!formats_share_a_matmul(parts, pair_distance)) return false;
  if (std::ranges::none_of(parts, may_reorder)) return true;
  const std::vector<int32_t> order = parts[0]->quantised->column_order();
  return std::all_of(parts.begin() + 1, parts.end(),
                     [&](const Tensor* part) { return part->quantised->column_order() == order; });
}

/// So that each matrix starts a cache line.
size_t aligned(size_t bytes) { return (bytes + 127) / 128 * 128; }

size_t packed_bytes_on_device(const Model& model, const Offload& offload) {
  size_t bytes = 0;
  for (const Tensor* matrix : model.matrices()) {
    if (matrix->quantised && !offload.holds(matrix)) bytes += device_bytes(*matrix);
  }
  return bytes;
}

/// The tensors of each `PackedPart`.
std::vector<std::span<const Tensor* const>> packed_runs(std::span<const Tensor* const> parts,
                                                        int pair_distance) {
  if (pairs_span(parts, pair_distance)) return {parts};
  std::vector<std::span<const Tensor* const>> runs;
  for (const Tensor* const& part : parts) runs.emplace_back(&part, 1);
  return runs;
}

size_t packed_bytes(std::span<const Tensor* const> run) {
  return packed_bytes(*run.front(), rows_of(run));
}

PackedMatrix describe_packed(std::span<const Tensor* const> parts, int pair_distance,
                             const std::byte* next) {
  PackedMatrix packed{.pair_distance = pair_distance};
  int first_tile = 0;
  for (PackedPart* part = packed.parts; const auto run : packed_runs(parts, pair_distance)) {
    const TilePacker packer(run.front()->quantised->format, run.front()->columns);
    *part++ = {reinterpret_cast<const uint4*>(next),
               static_cast<int>(packer.tile_bytes() / sizeof(uint4)), first_tile,
               packer.packed_format()};
    first_tile += ceil_div(rows_of(run), TilePacker::kRows);
    next += packed_bytes(run);
  }
  return packed;
}

}  // namespace

const std::byte* StackedMatrix::Band::start() const {
  return matrix.quantised() ? reinterpret_cast<const std::byte*>(matrix.packed.parts[0].data)
                            : reinterpret_cast<const std::byte*>(matrix.data);
}

Matrix StackedMatrix::Band::at(const std::byte* copy) const {
  Matrix moved = matrix;
  if (!matrix.quantised()) moved.data = reinterpret_cast<const Bits16*>(copy);
  for (PackedPart& part : moved.packed.parts) {
    if (part.data == nullptr) continue;
    part.data = reinterpret_cast<const uint4*>(copy) + (part.data - matrix.packed.parts[0].data);
  }
  return moved;
}

bool surely_share_a_matmul(std::initializer_list<const Tensor*> parts, int pair_distance) {
  return formats_share_a_matmul(parts, pair_distance) && std::ranges::none_of(parts, may_reorder);
}

size_t device_bytes(const Tensor& matrix) {
  return matrix.quantised ? aligned(packed_bytes(matrix, matrix.rows)) : matrix.loaded_bytes();
}

size_t device_weight_bytes(const Model& model) {
  size_t bytes = model.weight_bytes();
  for (const Tensor* matrix : model.matrices())
    bytes += device_bytes(*matrix) - matrix->loaded_bytes();
  return bytes;
}

Weights::Weights(const Model& model, const Offload& offload, DeviceMemory& memory,
                 Uploader& uploader, Dtype dtype, int threads)
    : offload_(offload),
      memory_(memory),
      uploader_(uploader),
      dtype_(dtype),
      packed_(memory.allocate<std::byte>(packed_bytes_on_device(model, offload))),
      on_host_(memory.allocate_on_host(offload.bytes())),
      readers_(reader_count(threads)) {}

StackedMatrix Weights::load_matrix(const TensorStack& stack, int pair_distance) {
  const Parts first = stack.front();
  StackedMatrix loaded{.rows = rows_of(first), .columns = input_count(*first[0])};
  if (std::ranges::all_of(stack,
                          [&](Parts parts) { return share_a_matmul(parts, pair_distance); })) {
    loaded.bands.push_back(load_band(stack, pair_distance));
    return loaded;
  }
  for (size_t index = 0; index < first.size(); ++index) {
    TensorStack alone;
    for (const Parts parts : stack) alone.push_back({parts[index]});
    loaded.bands.push_back(load_band(alone, kUnpaired));
  }
  return loaded;
}

Weights::Vector Weights::load_vector(std::initializer_list<const Tensor*> parts) {
  const std::vector<float> values = to_floats(parts);
  auto* data = memory_.allocate<float>(values.size());
  uploader_.send(data, values.data(), values.size() * sizeof(float));
  return data;
}

StackedMatrix::Band Weights::load_band(const TensorStack& stack, int pair_distance) {
  const Parts first = stack.front();
  const bool is_packed = first[0]->quantised != nullptr;
  if (is_packed && dtype_ != Dtype::f16) {
    throw Error(ErrorCode::internal, "quantised weights need dtype f16");
  }
  Matrix::Band band{
      .matrix = {.dtype = dtype_, .rows = rows_of(first), .columns = first[0]->columns},
      .on_host = offload_.holds(first[0])};
  if (!is_packed) {
    band.bytes = sizeof(Bits16) * band.matrix.rows * band.matrix.columns;
    std::byte* next = make_room(stack.size() * band.bytes, is_packed, band.on_host);
    band.matrix.data = reinterpret_cast<const Bits16*>(next);
    for (const Parts parts : stack)
      send_plain(parts, std::exchange(next, next + band.bytes), band.on_host);
    return band;
  }
  for (const Parts run : packed_runs(first, pair_distance)) band.bytes += packed_bytes(run);
  std::byte* next = make_room(stack.size() * band.bytes, is_packed, band.on_host);
  band.matrix.packed = describe_packed(first, pair_distance, next);
  for (const Parts parts : stack) {
    for (const Parts run : packed_runs(parts, pair_distance)) {
      send_tiles(run, pair_distance, std::exchange(next, next + packed_bytes(run)), band.on_host);
    }
  }
  band.column_order = load_column_orders(stack);
  return band;
}

std::byte* Weights::make_room(size_t bytes, bool is_packed, bool on_host) {
  if (!is_packed && !on_host) return memory_.allocate<std::byte>(bytes);
  std::byte*& next = on_host ? on_host_ : packed_;
  return std::exchange(next, next + (is_packed ? aligned(bytes) : bytes));
}

const int32_t* Weights::load_column_orders(const TensorStack& stack) {
  std::vector<int32_t> orders;
  bool reorders = false;
  for (const Parts parts : stack) {
    std::vector<int32_t> order = parts[0]->quantised->column_order();
    reorders = reorders || !order.empty();
    if (order.empty()) {
      order.resize(parts[0]->columns);
      std::iota(order.begin(), order.end(), 0);
    }
    orders.insert(orders.end(), order.begin(), order.end());
  }
  if (!reorders) return nullptr;
  auto* data = memory_.allocate<int32_t>(orders.size());
  uploader_.send(data, orders.data(), orders.size() * sizeof(int32_t));
  return data;
}

void Weights::send(std::byte* to, size_t bytes, bool on_host, const Uploader::Fill& fill) {
  if (on_host) return fill({to, bytes}, 0);
  uploader_.send(to, bytes, fill);
}

void Weights::send_plain(Parts parts, std::byte* to, bool on_host) {
  for (const Tensor* part : parts) {
    const Tensor rows = row_major(*part);
    const auto fill = [&](std::span<std::byte> piece, size_t offset) {
      read_weights(readers_, rows, offset / sizeof(Bits16), dtype_,
                   {reinterpret_cast<Bits16*>(piece.data()), piece.size() / sizeof(Bits16)});
    };
    send(std::exchange(to, to + rows.loaded_bytes()), rows.loaded_bytes(), on_host, fill);
  }
}

void Weights::send_tiles(Parts parts, int pair_distance, std::byte* to, bool on_host) {
  const TilePacker packer(parts.front()->quantised->format, parts.front()->columns);
  const size_t tile_bytes = packer.tile_bytes();
  const auto most = static_cast<int>(Uploader::kPieceBytes / tile_bytes);
  if (most == 0) throw Error(ErrorCode::unsupported, "a quantised matrix is too wide for the GPU");
  const TileReader reader(parts, pair_distance);
  const int tiles = ceil_div(rows_of(parts), TilePacker::kRows);
  for (int first = 0; first < tiles; first += most) {
    const int count = std::min(most, tiles - first);
    const auto fill = [&](std::span<std::byte> piece, size_t) {
      run_fallible(readers_, count, [&](int index) {
        const std::vector<QuantisedRow> rows = reader.read(first + index);
        packer.pack(std::span(rows).first<TilePacker::kRows>(),
                    piece.subspan(index * tile_bytes, tile_bytes));
      });
    };
    send(to + first * tile_bytes, count * tile_bytes, on_host, fill);
  }
}

}  // namespace cria::cuda
