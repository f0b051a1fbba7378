#include "engine/checkpoint/packed/packed_matrix.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstring>
#include <memory>
#include <utility>

namespace cria {
namespace {

using Layout = PackedFields::Layout;

/// A band of stored rows at a time, so that each cache line is written whole.
std::vector<uint32_t> read_transposed(const StoredTensor& stored, uint32_t addend) {
  constexpr size_t kBand = 16;
  const size_t height = stored.shape.front();
  const size_t width = stored.shape.back();
  std::vector<uint32_t> words(height * width);
  std::vector<uint32_t> band;
  for (size_t first = 0; first < height; first += kBand) {
    const size_t count = std::min(kBand, height - first);
    band.resize(count * width);
    stored.read(first * width * sizeof(uint32_t), std::as_writable_bytes(std::span(band)));
    for (size_t column = 0; column < width; ++column) {
      for (size_t i = 0; i < count; ++i) {
        words[column * height + first + i] = band[i * width + column] + addend;
      }
    }
  }
  return words;
}

class FieldReader {
 public:
  explicit FieldReader(PackedFields fields) : fields_(std::move(fields)) {
    if (fields_.transposed) held_ = read_transposed(fields_.stored, fields_.addend);
  }

  void read(int first, std::span<QuantisedRow> rows,
            std::vector<uint8_t> QuantisedRow::* member) const {
    const size_t first_line = first / fields_.rows_per_line;
    const size_t last_line = (first + rows.size() - 1) / fields_.rows_per_line;
    std::vector<uint8_t> fetched;
    const uint8_t* lines = nullptr;
    if (fields_.transposed) {
      lines = reinterpret_cast<const uint8_t*>(held_.data()) + first_line * fields_.line_bytes;
    } else {
      fetched.resize((last_line + 1 - first_line) * fields_.line_bytes);
      fields_.stored.read(first_line * fields_.line_bytes,
                          std::as_writable_bytes(std::span(fetched)));
      lines = fetched.data();
    }
    for (int index = first; QuantisedRow& row : rows) {
      const size_t line = index / fields_.rows_per_line - first_line;
      unpack(lines + line * fields_.line_bytes, index % fields_.rows_per_line, row.*member);
      ++index;
    }
  }

 private:
  void unpack(const uint8_t* line, int row_in_line, std::span<uint8_t> out) const {
    if (fields_.layout != Layout::along) {
      const int place =
          fields_.layout == Layout::down ? row_in_line : row_in_line / 2 + row_in_line % 2 * 4;
      const int shift = place * fields_.bits;
      const uint32_t mask = (1U << fields_.bits) - 1;
      for (size_t i = 0; i < out.size(); ++i) {
        uint32_t word = 0;
        std::memcpy(&word, line + i * sizeof word, sizeof word);
        out[i] = word >> shift & mask;
      }
    } else if (fields_.bits == 4) {
      for (size_t i = 0; i < out.size() / 2; ++i) {
        const uint8_t pair = line[i];
        out[2 * i] = pair & 15;
        out[2 * i + 1] = pair >> 4;
      }
    } else {
      const int bias = fields_.bias;
      for (size_t i = 0; i < out.size(); ++i) out[i] = line[i] + bias;
    }
  }

  PackedFields fields_;
  std::vector<uint32_t> held_;
};

/// The columns sorted by group, or nothing if they already are.
std::vector<int32_t> read_column_order(const PackedMatrix& matrix) {
  if (!matrix.group_index) return {};
  const StoredTensor& stored = *matrix.group_index;
  std::vector<int32_t> groups(matrix.columns);
  stored.read(0, std::as_writable_bytes(std::span(groups)));
  // compressed-tensors leaves this in an index that it never filled.
  if (std::ranges::count(groups, -1) == matrix.columns) return {};

  const int size = matrix.format.group;
  std::vector<int> filled(matrix.format.groups(matrix.columns));
  std::vector<int32_t> order(matrix.columns);
  for (int column = 0; column < matrix.columns; ++column) {
    const int group = groups[column];
    if (group < 0 || std::cmp_greater_equal(group, filled.size())) {
      stored.fail(fmt::format("puts column {} in group {}, but there are {} groups", column, group,
                              filled.size()));
    }
    const int room = std::min(size, matrix.columns - group * size);
    if (filled[group] == room) {
      stored.fail(fmt::format("has uneven groups: group {} has over {} columns", group, room));
    }
    order[group * size + filled[group]++] = column;
  }
  if (std::ranges::is_sorted(order)) order.clear();
  return order;
}

class MatrixReader {
 public:
  explicit MatrixReader(const PackedMatrix& matrix)
      : order_(read_column_order(matrix)),
        codes_(matrix.codes),
        rows_per_scale_(matrix.rows_per_scale) {
    if (matrix.zeros) zeros_.emplace(*matrix.zeros);
    const Tensor scales = row_major(matrix.scales);
    scales_ = to_floats({&scales});
  }

  void read(int first, std::span<QuantisedRow> rows) const {
    if (rows.empty()) return;
    codes_.read(first, rows, &QuantisedRow::codes);
    if (zeros_) zeros_->read(first, rows, &QuantisedRow::zeros);
    std::vector<uint8_t> unsorted;
    for (size_t index = first; QuantisedRow& row : rows) {
      const size_t groups = row.scales.size();
      std::copy_n(&scales_[index++ / rows_per_scale_ * groups], groups, row.scales.begin());
      if (order_.empty()) continue;
      unsorted = row.codes;
      std::ranges::transform(order_, row.codes.begin(),
                             [from = unsorted.data()](int32_t column) { return from[column]; });
    }
  }

 private:
  std::vector<int32_t> order_;
  FieldReader codes_;
  std::optional<FieldReader> zeros_;
  std::vector<float> scales_;
  int rows_per_scale_;
};

}  // namespace

Tensor as_tensor(PackedMatrix matrix) {
  const auto shared = std::make_shared<const PackedMatrix>(std::move(matrix));
  const auto quantised = std::make_shared<Quantised>();
  quantised->name = shared->format.values == WeightFormat::Values::e4m3
                        ? "FP8"
                        : fmt::format("{} int{}", shared->method, shared->format.bits);
  quantised->format = shared->format;
  quantised->column_order = [shared] { return read_column_order(*shared); };
  quantised->may_reorder = shared->group_index.has_value();
  quantised->open = [shared]() -> RowReader {
    return std::bind_front(&MatrixReader::read, std::make_shared<const MatrixReader>(*shared));
  };
  return {.rows = shared->rows, .columns = shared->columns, .quantised = quantised};
}

}  // namespace cria
