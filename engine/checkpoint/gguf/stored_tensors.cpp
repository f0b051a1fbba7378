#include "engine/checkpoint/gguf/stored_tensors.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <optional>
#include <utility>

#include "engine/checkpoint/gguf/blocks.h"

namespace cria::gguf {
namespace {

std::string part_suffix(int index, int count) {
  return fmt::format("-{:05}-of-{:05}.gguf", index + 1, count);
}

int part_count(const GgufFile& file) { return file.find<int>("split.count").value_or(1); }

const BlockType& block_type(const StoredTensor& tensor) {
  const GgufType& type = tensor.record.type;
  const auto found = std::ranges::find(block_types(), type.name, &BlockType::name);
  if (found != block_types().end()) return *found;
  tensor.file->fail_unsupported(fmt::format(
      "the tensor {} has type {}, which is not supported; download a Q4_K_M or Q8_0 file instead, "
      "or Q3_K_M or Q2_K if it must be smaller",
      quote(tensor.record.name),
      type.name.empty() ? std::to_string(type.id) : std::string(type.name)));
}

void check_shape(const StoredTensor& tensor, int rows, int columns, uint64_t count = 1) {
  const auto& found = tensor.record.dimensions;
  const std::array<uint64_t, 4> wanted{static_cast<uint64_t>(columns),
                                       static_cast<uint64_t>(std::max(rows, 1)), count, 1};
  if (found == wanted) return;
  tensor.file->fail(fmt::format("the tensor {} has shape [{}], but the file's keys imply [{}]",
                                quote(tensor.record.name), fmt::join(found, ", "),
                                fmt::join(wanted, ", ")));
}

/// A `RowReader`.
struct BlockRowReader {
  StoredTensor tensor;
  const BlockType* type;
  Share share;

  void operator()(int first, std::span<QuantisedRow> rows) const {
    if (rows.empty()) return;
    const auto place = [&](size_t i) {
      const size_t row = first + i;
      return share.first +
             (share.interleaved_run == 0 ? row : interleaved_place(row, share.interleaved_run));
    };
    // One read covers them all, with any other rows that lie between.
    size_t lowest = place(0);
    size_t highest = lowest;
    for (size_t i = 1; i < rows.size(); ++i) {
      lowest = std::min(lowest, place(i));
      highest = std::max(highest, place(i));
    }
    const size_t row_bytes = tensor.record.bytes / tensor.record.dimensions[1];
    const size_t size = (highest - lowest + 1) * row_bytes;
    const auto buffer = std::make_unique_for_overwrite<uint8_t[]>(size);
    const std::span bytes(buffer.get(), size);
    tensor.file->read(tensor.record.offset + lowest * row_bytes, std::as_writable_bytes(bytes));
    for (size_t i = 0; i < rows.size(); ++i) {
      type->decode_row(bytes.subspan((place(i) - lowest) * row_bytes, row_bytes), rows[i]);
    }
  }
};

}  // namespace

Tensor StoredTensor::locate(int rows, int columns, const Share& share) const {
  check_shape(*this, rows, columns);
  Tensor tensor{.rows = std::max(rows, 1), .columns = columns};
  if (const std::optional<Dtype> dtype = float_type_named(record.type.name)) {
    tensor.dtype = *dtype;
    tensor.file = file->file();
    tensor.offset = record.offset;
    tensor = (rows == 0 ? slice : some_rows)(tensor, share.first, share.count);
    tensor.interleaved_run = share.interleaved_run;
    return tensor;
  }
  const BlockType& type = block_type(*this);
  if (rows == 0) {
    file->fail_unsupported(
        fmt::format("the vector {} has type {}, but only matrices may be quantised",
                    quote(record.name), type.name));
  }
  const auto quantised = std::make_shared<Quantised>();
  quantised->name = type.name;
  quantised->format = type.format;
  quantised->open = [reader = BlockRowReader{*this, &type, share}] { return RowReader(reader); };
  tensor.rows = share.count;
  tensor.quantised = quantised;
  return tensor;
}

Tensor StoredTensor::locate_stack(int count, int rows, int columns) const {
  check_shape(*this, rows, columns, count);
  StoredTensor flat = *this;
  flat.record.dimensions[1] *= std::exchange(flat.record.dimensions[2], 1);
  return flat.locate(count * rows, columns);
}

void require_first_part(const GgufFile& file) {
  const int index = file.find<int>("split.no").value_or(0);
  if (index == 0) return;
  file.fail(fmt::format("this is a later part of a split file; give the one that ends in {}",
                        part_suffix(0, part_count(file))));
}

StoredTensors read_parts(const std::shared_ptr<const GgufFile>& first,
                         const OpenGgufPart& open_part) {
  StoredTensors tensors;
  const auto add = [&](const std::shared_ptr<const GgufFile>& file) {
    for (const GgufTensor& record : file->tensors()) {
      if (!tensors.emplace(record.name, StoredTensor{file, record}).second) {
        file->fail(fmt::format("the tensor {} is in an earlier part too", quote(record.name)));
      }
      // Now, since other types may bring tensors of their own, which would be refused less clearly.
      if (!float_type_named(record.type.name)) block_type({file, record});
    }
  };
  add(first);
  const int count = part_count(*first);
  if (count <= 1) return tensors;

  const std::string suffix = part_suffix(0, count);
  if (!first->name().ends_with(suffix)) {
    first->fail(fmt::format(
        "it is split, so its name must end in {}, with the other parts beside it", suffix));
  }
  const std::string stem = first->name().substr(0, first->name().size() - suffix.size());
  for (int index = 1; index < count; ++index) {
    const auto part = std::make_shared<const GgufFile>(open_part(stem + part_suffix(index, count)));
    if (part->find<int>("split.no") != index || part_count(*part) != count) {
      part->fail(fmt::format("it is not part {} of {}, as its name says", index + 1, count));
    }
    add(part);
  }
  const auto stated = first->find<int64_t>("split.tensors.count").value_or(std::ssize(tensors));
  if (stated != std::ssize(tensors)) {
    first->fail(
        fmt::format("its parts hold {} tensors, and should hold {}", tensors.size(), stated));
  }
  return tensors;
}

}  // namespace cria::gguf
