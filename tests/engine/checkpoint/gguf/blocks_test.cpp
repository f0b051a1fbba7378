// Against the gguf package; tests/data/gguf has the script.

#include "engine/checkpoint/gguf/blocks.h"

#include <gtest/gtest.h>

#include <bit>

#include "engine/checkpoint/gguf/stored_tensors.h"

namespace cria::testing {
namespace {

TEST(GgufBlocks, EveryTypeDecodesToTheBitsThatItsMakersGive) {
  constexpr int kRows = 3;
  constexpr int kColumns = 512;
  const gguf::StoredTensors stored =
      gguf::read_parts(std::make_shared<const GgufFile>(CRIA_TEST_DATA "/gguf/blocks.gguf"), {});
  ASSERT_EQ(stored.size(), 2 * gguf::block_types().size());
  for (const gguf::BlockType& type : gguf::block_types()) {
    SCOPED_TRACE(type.name);
    const Tensor wanted = stored.at(std::string(type.name) + ".expected").locate(kRows, kColumns);
    const std::vector<float> expected = to_floats({&wanted});
    const Tensor tensor = stored.at(type.name).locate(kRows, kColumns);
    EXPECT_EQ(tensor.quantised->name, type.name);
    EXPECT_LE(tensor.loaded_bytes(), stored.at(type.name).record.bytes * 11 / 10);

    std::vector rows(kRows, QuantisedRow(type.format, kColumns));
    const RowReader read = tensor.quantised->open();
    read(0, std::span(rows).first(1));
    read(1, std::span(rows).subspan(1));
    std::vector<float> weights(kColumns);
    for (int row = 0; row < kRows; ++row) {
      rows[row].dequantise(tensor.quantised->format, weights);
      for (int column = 0; column < kColumns; ++column) {
        ASSERT_EQ(std::bit_cast<uint32_t>(weights[column]),
                  std::bit_cast<uint32_t>(expected[row * kColumns + column]))
            << "row " << row << ", column " << column;
      }
    }
  }
}

}  // namespace
}  // namespace cria::testing
