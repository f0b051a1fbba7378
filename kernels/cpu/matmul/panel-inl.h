// Highway includes this once for each instruction set, hence the toggled guard.
#if defined(CRIA_KERNELS_CPU_MATMUL_PANEL_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CRIA_KERNELS_CPU_MATMUL_PANEL_INL_H
#undef CRIA_KERNELS_CPU_MATMUL_PANEL_INL_H
#else
#define CRIA_KERNELS_CPU_MATMUL_PANEL_INL_H
#endif

// What the dense and the quantised matmul share. matrix.h describes panels and lines.

#include "kernels/cpu/matmul/kernels.h"
#include "kernels/cpu/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cria::cpu::HWY_NAMESPACE {

/// Lanes of 4 bytes, as a line has.
using Words = hn::Vec<hn::RebindToSigned<Floats>>;
inline constexpr hn::RebindToSigned<Floats> kWords;

inline constexpr int kPanelVectors = 2;
inline constexpr int kPanelRows = kPanelVectors * kLanes;
inline constexpr size_t kLineBytes = kPanelRows * sizeof(int32_t);
inline constexpr size_t kCacheLineBytes = 64;

/// One token's sums for a panel's rows.
struct PanelSums {
  Vector vectors[kPanelVectors];
};

HWY_INLINE Words load_words(const std::byte* line, int vector) {
  return hn::LoadU(kWords, reinterpret_cast<const int32_t*>(line) + vector * kLanes);
}

/// The same 4 bytes in every lane.
HWY_INLINE Words broadcast_word(const void* from) {
  int32_t word = 0;
  std::memcpy(&word, from, sizeof(word));
  return hn::Set(kWords, word);
}

/// `out` starts at the first of these tokens, and at the matrix's first row.
HWY_INLINE void write_sums(const Matrix& matrix, int panel, const PanelSums* sums, int tokens,
                           const MatmulOutput& out) {
  for (int vector = 0; vector < kPanelVectors; ++vector) {
    const int row = panel * kPanelRows + vector * kLanes;
    const int rows = matrix.rows - row;
    if (rows <= 0) return;
    const Vector bias = out.bias == nullptr ? broadcast(0) : load_some(out.bias + row, rows);
    for (int token = 0; token < tokens; ++token) {
      float* to = out.data + token * out.stride + row;
      Vector result =
          hn::Mul(hn::Add(sums[token].vectors[vector], bias), broadcast(out.multiplier));
      if (out.accumulate) result = hn::Add(result, load_some(to, rows));
      store_some(result, to, rows);
    }
  }
}

}  // namespace cria::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
