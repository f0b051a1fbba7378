// An input is the start of a GGUF file, which goes on with filler up to a fixed size, so that a
// short input can describe a whole model. The second part of a split file starts at the input's
// last "GGUF".

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "engine/checkpoint/checkpoint.h"
#include "engine/checkpoint/gguf/gguf_source.h"
#include "tests/fuzz/fuzz.h"

namespace cria::testing {
namespace {

constexpr uint64_t kFileBytes = 1 << 20;

GgufFile open_with_filler(const std::string& name, std::string_view start) {
  return {name, kFileBytes, [start](uint64_t offset, std::span<std::byte> out) {
            check(offset <= kFileBytes && out.size() <= kFileBytes - offset,
                  "a read lies inside the file");
            std::ranges::fill(out, std::byte{0x3F});
            if (offset < start.size())
              start.copy(reinterpret_cast<char*>(out.data()), out.size(), offset);
          }};
}

void check_tensor(const Tensor& tensor) {
  if (!tensor.quantised) {
    check(tensor.data || tensor.offset + tensor.size() * size_of(tensor.dtype) <= kFileBytes,
          "a tensor lies inside the file");
    return;
  }
  std::vector rows(1, QuantisedRow(tensor.quantised->format, tensor.columns));
  const RowReader read = tensor.quantised->open();
  for (const int row : {0, tensor.rows / 2, tensor.rows - 1}) read(row, rows);
  check(std::ranges::max(rows[0].codes) >> tensor.quantised->format.bits == 0,
        "codes fit their bits");
}

void check_model(const Model& model) {
  model.for_each_block([](const auto& block) {
    for (const Tensor* matrix : block.matrices()) check_tensor(*matrix);
    for (const Tensor* vector : block.vectors()) check_tensor(*vector);
  });
  for (const Attention* block : model.blocks_of<Attention>()) {
    if (!block->rope) continue;
    for (const float frequency : rope_frequencies(*block->rope, block->heads.head_dim)) {
      check(!std::isnan(frequency), "RoPE's frequencies are numbers");
    }
  }
}

void attempt(const auto& call) {
  try {
    call();
  } catch (const Error& error) {
    check_message(error);
  }
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const std::string_view input(reinterpret_cast<const char*>(data), size);
  const auto open_part = [&](const std::string& name) {
    const bool is_first = name.ends_with("00001-of-00002.gguf");
    return open_with_filler(name, input.substr(is_first ? 0 : input.rfind("GGUF")));
  };
  std::unique_ptr<Source> source;
  attempt([&] { source = open_gguf_source(open_part("a-00001-of-00002.gguf"), open_part); });
  if (!source) return 0;
  attempt([&] { check_model(read_checkpoint(*source).model); });
  attempt([&] { source->text_model({}); });
  return 0;
}

}  // namespace cria::testing
