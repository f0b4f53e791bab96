// The innermost loop of every matrix product: a tile of sums in registers, in any of the three precisions.
#pragma once

#include "kernels/integer_ops.h"
#include "kernels/matrix.h"

namespace brnn::BRNN_ISA {

// With six rows, a panel's sums fill three quarters of the registers.
constexpr int kPanelVectors = kRegisters / 8;
constexpr int64_t kPanelColumns = kPanelVectors * kLanes;
constexpr int64_t kVectorBytes = kLanes * kGroupBytes;

template <class T>
BRNN_INLINE T read(const std::byte* from) {
  T value;
  std::memcpy(&value, from, sizeof value);
  return value;
}

struct Float32 {
  using Vector = Floats;
  static constexpr int kValuesPerGroup = 1;
  static constexpr int kMaxRows = XSIMD_WITH_NEON64 || kLanes > 4 ? 6 : 4;
  BRNN_INLINE static Vector zero() { return Floats(0.0F); }
  BRNN_INLINE static Vector input(const std::byte* from) { return Floats(read<float>(from)); }
  BRNN_INLINE static Vector weights(const std::byte* from) { return load(reinterpret_cast<const float*>(from)); }
  BRNN_INLINE static void hold(Vector& values) { pin(values.data); }
  BRNN_INLINE static Vector dot(Vector sums, Vector x, Vector w) { return xsimd::fma(x, w, sums); }
};

struct Integers {
  using Vector = Words;
  BRNN_INLINE static Vector zero() { return Words{}; }
  BRNN_INLINE static Vector input(const std::byte* from) { return Words{} + read<int32_t>(from); }
  BRNN_INLINE static void hold(Vector& values) { pin(values); }
};

struct Int16 : Integers {
  static constexpr int kValuesPerGroup = 2;
  static constexpr int kMaxRows = kFusedInt16 || kLanes > 4 ? 6 : 4;
  BRNN_INLINE static Vector weights(const std::byte* from) { return arrange_int16(read<Words>(from)); }
  BRNN_INLINE static Vector dot(Vector sums, Vector x, Vector w) { return dot_int16(sums, x, w); }
};

struct Int8 : Integers {
  static constexpr int kValuesPerGroup = 4;
  static constexpr int kMaxRows = kFusedInt8 ? 6 : 4;
  BRNN_INLINE static Vector weights(const std::byte* from) { return read<Words>(from); }
  BRNN_INLINE static Vector dot(Vector sums, Vector x, Vector w) { return dot_int8(sums, x, w); }
};

// Where a tile reads its next group.
struct Operands {
  const std::byte* x;
  int64_t x_stride;
  const std::byte* w;
  int64_t panel_stride;

  BRNN_INLINE static Operands of(const Product& p, int64_t row, int64_t panel, int64_t group = 0) {
    return {p.x + row * p.x_stride + group * kGroupBytes, p.x_stride,
            p.w + panel * p.panel_stride + group * kPanelVectors * kVectorBytes, p.panel_stride};
  }
};

template <class Kind, int Rows, int Vectors>
struct Tile {
  using Vector = typename Kind::Vector;

  Vector sums[Rows][Vectors];

  template <class Visit>
  BRNN_INLINE static void for_each_sum(const Visit& visit) {
    unrolled<Rows * Vectors>([&](int index) BRNN_INLINE_LAMBDA { visit(index / Vectors, index % Vectors); });
  }

  BRNN_INLINE void clear() {
    for_each_sum([&](int row, int vector) BRNN_INLINE_LAMBDA { sums[row][vector] = Kind::zero(); });
  }

  BRNN_INLINE void add_group(Operands& at) {
    const auto weights = [&](int vector) BRNN_INLINE_LAMBDA {
      return Kind::weights(at.w + vector / kPanelVectors * at.panel_stride + vector % kPanelVectors * kVectorBytes);
    };
    const auto input = [&](int row) BRNN_INLINE_LAMBDA { return Kind::input(at.x + row * at.x_stride); };
    const auto add = [&](int row, int vector, Vector x, Vector w)
                         BRNN_INLINE_LAMBDA { sums[row][vector] = Kind::dot(sums[row][vector], x, w); };
    // The shorter side stays in registers, and the longer passes through one.
    if constexpr (Rows < Vectors) {
      Vector inputs[Rows];
      unrolled<Rows>([&](int row) BRNN_INLINE_LAMBDA { inputs[row] = input(row); });
      unrolled<Vectors>([&](int vector) BRNN_INLINE_LAMBDA {
        Vector w = weights(vector);
        if constexpr (Rows > 1) Kind::hold(w);
        unrolled<Rows>([&](int row) BRNN_INLINE_LAMBDA { add(row, vector, inputs[row], w); });
      });
    } else {
      Vector panel[Vectors];
      unrolled<Vectors>([&](int vector) BRNN_INLINE_LAMBDA { panel[vector] = weights(vector); });
      unrolled<Rows>([&](int row) BRNN_INLINE_LAMBDA {
        const Vector x = input(row);
        unrolled<Vectors>([&](int vector) BRNN_INLINE_LAMBDA { add(row, vector, x, panel[vector]); });
      });
    }
    at.x += kGroupBytes;
    at.w += kPanelVectors * kVectorBytes;
  }

  BRNN_INLINE void add_groups(Operands at, int64_t groups) {
#pragma GCC unroll 2
    for (int64_t group = 0; group < groups; ++group) add_group(at);
  }

  // Writes the first `vectors` of each row. `addend` and `y` point at the tile's corner.
  BRNN_INLINE void finish(const Product& p, int64_t first_row, int64_t column, const float* addend,
                          int64_t addend_stride, float* y, int64_t y_stride, int vectors = Vectors) const {
    for_each_sum([&](int row, int vector) BRNN_INLINE_LAMBDA {
      if (vector >= vectors) return;
      Floats result = load(addend + row * addend_stride + vector * kLanes);
      if constexpr (Kind::kValuesPerGroup == 1) {
        result += sums[row][vector];
      } else {
        const RowScale& x = p.x_scales[first_row + row];
        const int64_t at = column + vector * kLanes;
        Floats sum = xsimd::to_float(batch_of(sums[row][vector]));
        if constexpr (Kind::kValuesPerGroup == 4) sum = xsimd::fnma(Floats(x.zero), load(p.w_sums + at), sum);
        result = xsimd::fma(sum * load(p.w_scales + at), Floats(x.scale), result);
      }
      store(y + row * y_stride + vector * kLanes, result);
    });
  }
};

}  // namespace brnn::BRNN_ISA
