// Highway includes this once for each instruction set, hence the toggled guard.
#if defined(CRIA_KERNELS_CPU_ATTENTION_PRODUCTS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CRIA_KERNELS_CPU_ATTENTION_PRODUCTS_INL_H
#undef CRIA_KERNELS_CPU_ATTENTION_PRODUCTS_INL_H
#else
#define CRIA_KERNELS_CPU_ATTENTION_PRODUCTS_INL_H
#endif

// Attention's two products, queries by keys and weights by values, as one: a few rows of factors
// times a chunk of the cache. For keys, the chunk's lines are dimensions and its columns are
// tokens, and for values the reverse. Either way it is read in squares of 16 by 16, and 16 columns
// are a strip. Each sum is added in the order of the lines, so its bits do not depend on the other
// rows.

#include <array>
#include <bit>

#include "kernels/attention/layer_cache.h"
#include "kernels/attention/softmax.h"
#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cria::cpu::HWY_NAMESPACE {

inline constexpr int kStripColumns = kPageTokens;
inline constexpr int kStripVectors = kStripColumns / kLanes;

/// The rows of a register tile, when there are so many that the chunk is widened to fp32 first.
inline constexpr int kManyRows = 6;
inline constexpr int kMostStrips = 4;

/// As many as leave a quarter of the registers for operands.
constexpr int strips_for(int rows) {
  const int fitting = kRegisters * 3 / 4 / (rows * kStripVectors);
  return static_cast<int>(std::bit_floor<unsigned>(std::clamp(fitting, 1, kMostStrips)));
}

/// Where Highway has no instruction for this, it reads infinity and NaN as large numbers, and an
/// overflow would pass unnoticed.
HWY_INLINE Vector load_f16(const hwy::float16_t* from) {
  const Vector values = load(from);
  if constexpr (HWY_ARCH_X86 ? HWY_TARGET <= HWY_AVX2 : HWY_TARGET <= HWY_NEON) return values;
  return hn::IfThenElse(hn::Gt(hn::Abs(values), broadcast(kLargestF16)), broadcast(NAN), values);
}

struct Range {
  int begin;
  int end;
};

/// The halves of a chunk's pages that hold its keys, or its values.
using Halves = std::array<const std::byte*, kChunkPages>;

/// `Element` is hwy::float16_t or int8_t. Pages are scattered, so the hardware cannot guess the
/// next: each line that is read prefetches the same line of `next`.
template <class Element, bool Values>
struct CachedChunk {
  struct Square {
    [[nodiscard]] HWY_INLINE Vector at(int line, int part) const {
      const int offset = line * stride + part * kLanes;
      if (part == 0) __builtin_prefetch(next + offset, 0, 2);
      if constexpr (sizeof(Element) == 2) {
        return load_f16(elements + offset);
      } else {
        const auto codes = hn::LoadU(hn::Rebind<int8_t, Floats>(), elements + offset);
        return hn::Mul(hn::ConvertTo(kFloats, hn::PromoteTo(hn::RebindToSigned<Floats>(), codes)),
                       Values ? broadcast(scales[line]) : load(scales + part * kLanes));
      }
    }

    const Element* elements;
    const Element* next;
    int stride;
    float scales[sizeof(Element) == 1 ? kPageTokens : 1];
  };

  /// The one that starts at line `first`.
  HWY_INLINE void find(int first, int strip, Square& square) const {
    const int page = Values ? first / kPageTokens : strip;
    const int dim = Values ? strip * kStripColumns : first;
    const int offset = Values ? dim : dim * kPageTokens;
    square.elements = reinterpret_cast<const Element*>(halves[page]) + offset;
    square.next = reinterpret_cast<const Element*>(next[page]) + offset;
    square.stride = Values ? cache.shape.head_dim : kPageTokens;
    if constexpr (sizeof(Element) == 1) {
      const int at = cache.scales_offset(dim);
      __builtin_prefetch(next[page] + at, 0, 2);
      for (int i = 0; i < kPageTokens; i += kLanes) {
        store(load(reinterpret_cast<const hwy::bfloat16_t*>(halves[page] + at) + i),
              square.scales + i);
      }
    }
  }

  const LayerCache& cache;
  const Halves& halves;
  const Halves& next;
};

/// One register tile's strips, as [lines][kColumns].
struct WidenedChunk {
  static constexpr int kColumns = strips_for(kManyRows) * kStripColumns;

  struct Square {
    [[nodiscard]] HWY_INLINE Vector at(int line, int part) const {
      return load(values + line * kColumns + part * kLanes);
    }

    const float* values;
  };

  HWY_INLINE void find(int first, int strip, Square& square) const {
    square.values = values + first * kColumns + (strip - first_strip) * kStripColumns;
  }

  const float* values;
  int first_strip;
};

/// out[row][column] = the sum of factors[row][line] * chunk[line][column], for these lines and
/// strips.
struct Product {
  const float* factors;
  int factor_stride;
  float* out;
  int out_stride;
  Range lines;
  Range strips;

  /// Calls `visit(first, within)` for each square's first line, and its lines that count.
  template <class Visit>
  HWY_INLINE void for_each_square(const Visit& visit) const {
    for (int first = lines.begin / 16 * 16; first < lines.end; first += 16) {
      visit(first, Range{std::max(lines.begin - first, 0), std::min(lines.end - first, 16)});
    }
  }
};

/// A strip past the end repeats the last.
template <int Rows, class Chunk>
HWY_NOINLINE void multiply_tile(const Product& product, const Chunk& chunk, int first_row,
                                int first_strip) {
  constexpr int kStrips = strips_for(Rows);
  constexpr int kVectors = kStrips * kStripVectors;
  const auto strip_at = [&](int nth) {
    return std::min(first_strip + nth, product.strips.end - 1);
  };
  const float* factors = product.factors + first_row * product.factor_stride;
  Vector sums[Rows][kVectors];
#pragma GCC unroll 8
  for (auto& row : sums) {
#pragma GCC unroll 16
    for (Vector& sum : row) sum = broadcast(0);
  }

  product.for_each_square([&](int first, Range within) HWY_ATTR {
    typename Chunk::Square squares[kStrips];
#pragma GCC unroll 4
    for (int nth = 0; nth < kStrips; ++nth) chunk.find(first, strip_at(nth), squares[nth]);
    for (int line = within.begin; line < within.end; ++line) {
      Vector terms[kVectors];
#pragma GCC unroll 16
      for (int i = 0; i < kVectors; ++i) {
        terms[i] = squares[i / kStripVectors].at(line, i % kStripVectors);
      }
#pragma GCC unroll 8
      for (int row = 0; row < Rows; ++row) {
        const Vector factor = broadcast(factors[row * product.factor_stride + first + line]);
#pragma GCC unroll 16
        for (int i = 0; i < kVectors; ++i)
          sums[row][i] = hn::MulAdd(factor, terms[i], sums[row][i]);
      }
    }
  });

#pragma GCC unroll 8
  for (int row = 0; row < Rows; ++row) {
    float* out = product.out + (first_row + row) * product.out_stride;
#pragma GCC unroll 16
    for (int i = 0; i < kVectors; ++i) {
      store(sums[row][i],
            out + strip_at(i / kStripVectors) * kStripColumns + i % kStripVectors * kLanes);
    }
  }
}

template <int Rows, class Chunk>
void multiply_rows(const Product& product, const Chunk& chunk, int first_row) {
  for (int strip = product.strips.begin; strip < product.strips.end; strip += strips_for(Rows)) {
    multiply_tile<Rows>(product, chunk, first_row, strip);
  }
}

template <class Chunk>
void widen(const Product& product, const Chunk& chunk, int strip, float* out) {
  product.for_each_square([&](int first, Range within) HWY_ATTR {
    typename Chunk::Square square;
    chunk.find(first, strip, square);
    for (int line = within.begin; line < within.end; ++line) {
      for (int part = 0; part < kStripVectors; ++part) {
        store(square.at(line, part), out + (first + line) * WidenedChunk::kColumns + part * kLanes);
      }
    }
  });
}

/// The factors and the output must have room for a multiple of `kManyRows` rows, and `widened` for
/// a `WidenedChunk`.
template <class Chunk>
void multiply(const Product& product, const Chunk& chunk, int rows, float* widened) {
  constexpr int kFewRows = 4;
  if (rows <= 2 * kFewRows) {
    for (int row = 0; row < rows; row += kFewRows) {
      constexpr std::array kFor = {multiply_rows<1, Chunk>, multiply_rows<2, Chunk>,
                                   multiply_rows<3, Chunk>, multiply_rows<kFewRows, Chunk>};
      kFor[std::min(rows - row, kFewRows) - 1](product, chunk, row);
    }
    return;
  }
  constexpr int kStrips = strips_for(kManyRows);
  for (int first = product.strips.begin; first < product.strips.end; first += kStrips) {
    for (int strip = first; strip < std::min(first + kStrips, product.strips.end); ++strip) {
      widen(product, chunk, strip, widened + (strip - first) * kStripColumns);
    }
    for (int row = 0; row < rows; row += kManyRows) {
      multiply_tile<kManyRows>(product, WidenedChunk{widened, first}, row, first);
    }
  }
}

}  // namespace cria::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
