#include "engine/backend/cuda/weights.h"

#include <algorithm>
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

bool formats_share_a_matmul(std::initializer_list<const Tensor*> parts, int pair_distance) {
  const auto is_quantised = [](const Tensor* part) { return part->quantised != nullptr; };
  if (std::ranges::none_of(parts, is_quantised)) return true;
  if (!std::ranges::all_of(parts, is_quantised)) return false;
  return !pairs_span(parts, pair_distance) ||
         parts.begin()[0]->quantised->format == parts.begin()[1]->quantised->format;
}

bool share_a_matmul(std::initializer_list<const Tensor*> parts, int pair_distance) {
  if (!formats_share_a_matmul(parts, pair_distance)) return false;
  if (std::ranges::none_of(parts, may_reorder)) return true;
  const std::vector<int32_t> order = (*parts.begin())->quantised->column_order();
  return std::all_of(parts.begin() + 1, parts.end(),
                     [&](const Tensor* part) { return part->quantised->column_order() == order; });
}

/// So that each matrix starts a cache line.
size_t aligned(size_t bytes) { return (bytes + 127) / 128 * 128; }

size_t all_packed_bytes(const Model& model) {
  size_t bytes = 0;
  for (const Tensor* matrix : model.matrices()) {
    if (matrix->quantised) bytes += aligned(packed_bytes(*matrix, matrix->rows));
  }
  return bytes;
}

}  // namespace

bool surely_share_a_matmul(std::initializer_list<const Tensor*> parts, int pair_distance) {
  return formats_share_a_matmul(parts, pair_distance) && std::ranges::none_of(parts, may_reorder);
}

size_t device_weight_bytes(const Model& model) {
  size_t bytes = model.weight_bytes() + all_packed_bytes(model);
  for (const Tensor* matrix : model.matrices()) {
    if (matrix->quantised) bytes -= matrix->loaded_bytes();
  }
  return bytes;
}

Weights::Weights(const Model& model, DeviceMemory& memory, Uploader& uploader, Dtype dtype,
                 int threads)
    : memory_(memory),
      uploader_(uploader),
      dtype_(dtype),
      packed_(memory.allocate<std::byte>(all_packed_bytes(model))),
      readers_(reader_count(threads)) {}

StackedMatrix Weights::load_matrix(std::initializer_list<const Tensor*> parts, int pair_distance) {
  StackedMatrix stack{.rows = rows_of(parts), .columns = (*parts.begin())->columns};
  if (share_a_matmul(parts, pair_distance)) {
    stack.bands.push_back(load_band(parts, pair_distance));
  } else {
    for (const Tensor* const& part : parts) stack.bands.push_back(load_band({&part, 1}, kUnpaired));
  }
  return stack;
}

Weights::Vector Weights::load_vector(std::initializer_list<const Tensor*> parts) {
  const std::vector<float> values = to_floats(parts);
  auto* data = memory_.allocate<float>(values.size());
  uploader_.send(data, values.data(), values.size() * sizeof(float));
  return data;
}

StackedMatrix::Band Weights::load_band(Parts parts, int pair_distance) {
  const Tensor& first = *parts.front();
  Matrix::Band band{{.dtype = dtype_, .rows = rows_of(parts), .columns = first.columns}};
  if (!first.quantised) {
    band.matrix.data = load_plain(parts, static_cast<size_t>(band.matrix.rows) * first.columns);
    return band;
  }
  if (dtype_ != Dtype::f16) throw Error(ErrorCode::internal, "quantised weights need dtype f16");
  band.matrix.packed = load_packed(parts, pair_distance);
  if (const std::vector<int32_t> order = first.quantised->column_order(); !order.empty()) {
    auto* data = memory_.allocate<int32_t>(order.size());
    uploader_.send(data, order.data(), order.size() * sizeof(int32_t));
    band.column_order = data;
  }
  return band;
}

const Bits16* Weights::load_plain(Parts parts, size_t size) {
  auto* data = memory_.allocate<Bits16>(size);
  Bits16* next = data;
  for (const Tensor* part : parts) {
    const auto fill = [&](std::span<std::byte> piece, size_t offset) {
      read_weights(readers_, *part, offset / sizeof(Bits16), dtype_,
                   {reinterpret_cast<Bits16*>(piece.data()), piece.size() / sizeof(Bits16)});
    };
    uploader_.send(next, part->size() * sizeof(Bits16), fill);
    next += part->size();
  }
  return data;
}

PackedMatrix Weights::load_packed(Parts parts, int pair_distance) {
  std::vector<Parts> runs;  // the tensors of each `PackedPart`
  const size_t together = pairs_span(parts, pair_distance) ? 2 : 1;
  size_t bytes = 0;
  for (size_t first = 0; first < parts.size(); first += together) {
    runs.push_back(parts.subspan(first, together));
    bytes += packed_bytes(*parts[first], rows_of(runs.back()));
  }

  PackedMatrix packed{.pair_distance = pair_distance};
  std::byte* next = std::exchange(packed_, packed_ + aligned(bytes));
  int first_tile = 0;
  for (PackedPart* part = packed.parts; const Parts run : runs) {
    const TilePacker packer(run.front()->quantised->format, run.front()->columns);
    *part++ = {reinterpret_cast<const uint4*>(next),
               static_cast<int>(packer.tile_bytes() / sizeof(uint4)), first_tile,
               packer.packed_format()};
    send_tiles(run, pair_distance, next);
    first_tile += ceil_div(rows_of(run), TilePacker::kRows);
    next += packed_bytes(*run.front(), rows_of(run));
  }
  return packed;
}

void Weights::send_tiles(Parts parts, int pair_distance, std::byte* to) {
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
    uploader_.send(to + first * tile_bytes, count * tile_bytes, fill);
  }
}

}  // namespace cria::cuda
