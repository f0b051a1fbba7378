#include "kernels/dtype.h"

#include <gtest/gtest.h>

#include <cmath>

namespace cria::testing {
namespace {

TEST(Dtype, WidensF16AsIeee754DefinesIt) {
  for (int bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = bits >> 10;
    const int fraction = bits & 0x3FF;
    const double value =
        exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
    ASSERT_EQ(widen_f16(bits), value);
    ASSERT_EQ(widen_f16(bits | 0x8000), -value);
  }
  EXPECT_EQ(widen_f16(0xFC00), -INFINITY);
  EXPECT_TRUE(std::isnan(widen_f16(0x7C01)));
}

TEST(Dtype, NarrowsToNearestWithTiesToEven) {
  for (const auto& [dtype, largest] : {std::pair{Dtype::f16, 0x7BFF}, {Dtype::bf16, 0x7F7F}}) {
    for (int bits = 0; bits < largest; ++bits) {
      const float low = widen(bits, dtype);
      const auto middle = static_cast<float>((double{low} + widen(bits + 1, dtype)) / 2);
      ASSERT_EQ(narrow(low, dtype), bits);
      ASSERT_EQ(narrow(-low, dtype), bits | 0x8000);
      ASSERT_EQ(narrow(std::nextafter(middle, 0.0F), dtype), bits);
      ASSERT_EQ(narrow(middle, dtype), bits + bits % 2);
      ASSERT_EQ(narrow(std::nextafter(middle, INFINITY), dtype), bits + 1);
    }
    EXPECT_EQ(widen(narrow(INFINITY, dtype), dtype), INFINITY);
    EXPECT_TRUE(std::isnan(widen(narrow(NAN, dtype), dtype)));
  }
  EXPECT_EQ(widen_f16(narrow_f16(65519)), 65504);
  EXPECT_EQ(widen_f16(narrow_f16(65520)), INFINITY);
}

}  // namespace
}  // namespace cria::testing
