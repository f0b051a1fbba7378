#include "engine/base/readable.h"

#include <gtest/gtest.h>

namespace cria {
namespace {

TEST(ReadableBytes, TakesTheLargestUnitThatGivesAtLeastOne) {
  EXPECT_EQ(readable_bytes(1), "1 byte");
  EXPECT_EQ(readable_bytes(1023), "1023 bytes");
  EXPECT_EQ(readable_bytes(23040), "22.5 KiB");
  EXPECT_EQ(readable_bytes((1 << 20) - 1), "1.0 MiB");
  EXPECT_EQ(readable_bytes((1 << 30) - 1), "1.00 GiB");
  EXPECT_EQ(readable_bytes(uint64_t{15800} << 20), "15.43 GiB");
}

}  // namespace
}  // namespace cria
