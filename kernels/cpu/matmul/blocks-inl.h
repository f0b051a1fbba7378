// Highway includes this once for each instruction set, hence the toggled guard.
#if defined(CRIA_KERNELS_CPU_MATMUL_BLOCKS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef CRIA_KERNELS_CPU_MATMUL_BLOCKS_INL_H
#undef CRIA_KERNELS_CPU_MATMUL_BLOCKS_INL_H
#else
#define CRIA_KERNELS_CPU_MATMUL_BLOCKS_INL_H
#endif

// Reads a quantised panel, whose layout matrix.h gives, a block of 32 columns at a time.

#include "kernels/cpu/matmul/panel-inl.h"

HWY_BEFORE_NAMESPACE();
namespace cria::cpu::HWY_NAMESPACE {

/// For a vector of rows in one group: weight = scale * code + offset.
struct GroupScales {
  Vector scale;
  Vector offset;
};

/// Takes the scales, whatever their form, in stride. The branches go the same way for a whole
/// matrix, so they cost little.
class BlockReader {
 public:
  /// The codes that the caller multiplies are `excess` more than their values.
  HWY_INLINE BlockReader(const Matrix& matrix, int panel, int excess)
      : format_(*matrix.format), next_(matrix.panel(panel)), excess_(excess) {}

  [[nodiscard]] HWY_INLINE const std::byte* position() const { return next_; }

  /// Moves on to the block at `column`, and returns its codes' lines. `scales` holds the previous
  /// block's, which stand if no group starts here. `Groups` is 2 for groups of 16, and else 1.
  template <int Groups>
  HWY_INLINE const std::byte* read(int column, GroupScales (&scales)[Groups][kPanelVectors]) {
    if (format_.nested() && column % WeightFormat::kSuperblock == 0) read_floats(outer_);
    if (column == next_group_) {
      next_group_ += Groups * format_.group;
#pragma GCC unroll 2
      for (auto& group : scales) read_group(group);
    }
    const std::byte* codes = next_;
    next_ += format_.bits * kLineBytes;
    return codes;
  }

 private:
  using Pair = Vector[kPanelVectors];

  [[nodiscard]] HWY_INLINE bool has_offsets() const {
    return format_.shift == WeightFormat::Shift::offset;
  }

  template <class T>
  HWY_INLINE void take(Pair& values) {
    for (Vector& value : values) {
      const auto* from = reinterpret_cast<const T*>(next_);
      if constexpr (sizeof(T) == 1) {
        value =
            hn::ConvertTo(kFloats, hn::PromoteTo(kWords, hn::LoadU(hn::Rebind<T, Floats>(), from)));
      } else {
        value = load(from);
      }
      next_ += kLanes * sizeof(T);
    }
  }

  HWY_INLINE void read_floats(GroupScales (&to)[kPanelVectors]) {
    Pair scales;
    Pair offsets = {broadcast(0), broadcast(0)};
    if (format_.scale_type == Dtype::f16) {
      take<hwy::float16_t>(scales);
    } else if (format_.scale_type == Dtype::bf16) {
      take<hwy::bfloat16_t>(scales);
    } else {
      take<float>(scales);
    }
    if (has_offsets()) take<hwy::float16_t>(offsets);
    for (int i = 0; i < kPanelVectors; ++i) to[i] = {scales[i], offsets[i]};
  }

  HWY_INLINE void read_nested(GroupScales (&to)[kPanelVectors]) {
    Pair scales;
    Pair offsets = {broadcast(0), broadcast(0)};
    if (format_.factor_bits == 4) {
      take<uint8_t>(scales);
      for (int i = 0; i < kPanelVectors; ++i) {
        offsets[i] = hn::Floor(hn::Mul(scales[i], broadcast(1.0F / 16)));
        scales[i] = hn::NegMulAdd(offsets[i], broadcast(16), scales[i]);
      }
    } else {
      take<int8_t>(scales);
      if (has_offsets()) take<int8_t>(offsets);
    }
    for (int i = 0; i < kPanelVectors; ++i) {
      to[i] = {hn::Mul(outer_[i].scale, scales[i]), hn::Mul(outer_[i].offset, offsets[i])};
    }
  }

  HWY_INLINE void read_group(GroupScales (&to)[kPanelVectors]) {
    format_.nested() ? read_nested(to) : read_floats(to);
    if (format_.shift == WeightFormat::Shift::zero) {
      Pair zeros;
      take<uint8_t>(zeros);
      for (int i = 0; i < kPanelVectors; ++i) {
        const Vector zero = hn::Add(zeros[i], broadcast(static_cast<float>(excess_)));
        to[i].offset = hn::Neg(hn::Mul(to[i].scale, zero));
      }
    } else if (format_.zero + excess_ != 0) {
      const Vector zero = broadcast(static_cast<float>(format_.zero + excess_));
      for (GroupScales& rows : to) rows.offset = hn::NegMulAdd(rows.scale, zero, rows.offset);
    }
  }

  const WeightFormat format_;
  const std::byte* next_;
  int excess_;
  int next_group_ = 0;
  GroupScales outer_[kPanelVectors] = {};  // the superblock's
};

/// One quad's codes for a vector of rows, a byte each.
template <int Bits>
HWY_INLINE Words read_quad(const std::byte* lines, int quad, int vector) {
  constexpr CodePlanes kPlanes(Bits);
  // Moves a field of `bits` from its place in its line to bit `to` of each byte.
  const auto field = [&](int first_line, int bits, int to) HWY_ATTR {
    const Words line = load_words(lines + (first_line + quad * bits / 8) * kLineBytes, vector);
    const int from = quad * bits % 8;
    const Words moved =
        from >= to ? hn::ShiftRightSame(line, from - to) : hn::ShiftLeftSame(line, to - from);
    const uint32_t mask = 0x01010101U * ((1U << bits) - 1) << to;
    return hn::And(moved, hn::Set(kWords, static_cast<int32_t>(mask)));
  };
  const Words low = field(0, kPlanes.low_bits, 0);
  if constexpr (kPlanes.high_bits == 0) return low;
  return hn::Or(low, field(kPlanes.low_bits, kPlanes.high_bits, kPlanes.low_bits));
}

/// IQ4's codes become their levels plus this, which makes them codes of 8 bits.
inline constexpr int kIq4Excess = 128;

HWY_INLINE Words look_up_iq4(Words codes) {
#if HWY_TARGET == HWY_SCALAR
  uint32_t levels = 0;
  for (int shift = 0; shift < 32; shift += 8) {
    levels |= static_cast<uint32_t>(kIq4Values[codes.raw >> shift & 15] + kIq4Excess) << shift;
  }
  return hn::Set(kWords, static_cast<int32_t>(levels));
#else
  const hn::Repartition<int8_t, Floats> bytes;
  const auto table = hn::Xor(hn::LoadDup128(bytes, kIq4Values), hn::Set(bytes, -kIq4Excess));
  return hn::BitCast(kWords, hn::TableLookupBytes(table, hn::BitCast(bytes, codes)));
#endif
}

}  // namespace cria::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
