#include "kernels/matrix.h"

#include "kernels/integer_ops.h"
#include "kernels/staging.h"

namespace brnn::BRNN_ISA {
namespace {

// With six rows, a panel's sums fill three quarters of the registers.
constexpr int kPanelVectors = kRegisters / 8;
constexpr int64_t kPanelColumns = kPanelVectors * kLanes;
constexpr int64_t kVectorBytes = kLanes * kGroupBytes;

template <class Vector>
BRNN_INLINE Vector broadcast_group(const std::byte* from) {
  typename Vector::value_type group;
  std::memcpy(&group, from, sizeof group);
  return Vector(group);
}

template <class Vector>
BRNN_INLINE Vector load_groups(const std::byte* from) {
  return Vector::load_unaligned(reinterpret_cast<const typename Vector::value_type*>(from));
}

// Without this, GCC moves an integer sum to a new register on each addition, and spills.
template <class Vector>
BRNN_INLINE void pin([[maybe_unused]] Vector& values) {
#if XSIMD_WITH_SSE2 && !XSIMD_WITH_EMULATED
  asm("" : "+v"(values.data));
#endif
}

struct Float32 {
  using Vector = Floats;
  static constexpr int kValuesPerGroup = 1;
  static constexpr int kMaxRows = XSIMD_WITH_NEON64 || kLanes > 4 ? 6 : 4;
  BRNN_INLINE static Vector arrange(Vector w) { return w; }
  BRNN_INLINE static Vector dot(Vector sums, Vector x, Vector w) { return xsimd::fma(x, w, sums); }
};

struct Int16 {
  using Vector = Ints;
  static constexpr int kValuesPerGroup = 2;
  static constexpr int kMaxRows = kFusedInt16 || kLanes > 4 ? 6 : 4;
  BRNN_INLINE static Vector arrange(Vector w) { return arrange_int16(w); }
  BRNN_INLINE static Vector dot(Vector sums, Vector x, Vector w) { return dot_int16(sums, x, w); }
};

struct Int8 {
  using Vector = Ints;
  static constexpr int kValuesPerGroup = 4;
  static constexpr int kMaxRows = kFusedInt8 ? 6 : 4;
  BRNN_INLINE static Vector arrange(Vector w) { return w; }
  BRNN_INLINE static Vector dot(Vector sums, Vector x, Vector w) { return dot_int8(sums, x, w); }
};

// Fewer rows take more panels at once, for enough independent sums to hide the multiplier's latency.
template <class Kind>
constexpr int max_panels(int rows) {
  const int vectors = Kind::kMaxRows * kPanelVectors / rows;
  const int panels = (vectors > 12 ? 12 : vectors) / kPanelVectors;
  return panels > 1 ? panels : 1;
}

template <class Kind, int Rows, int Vectors>
struct Tile {
  using Vector = typename Kind::Vector;
  static constexpr bool kIsFloat = Kind::kValuesPerGroup == 1;

  Vector sums[Rows][Vectors];

  template <class Visit>
  BRNN_INLINE static void for_each_sum(const Visit& visit) {
    unrolled<Rows * Vectors>([&](int index) BRNN_INLINE_LAMBDA { visit(index / Vectors, index % Vectors); });
  }

  BRNN_INLINE void accumulate(const std::byte* x, int64_t x_stride, const std::byte* w, int64_t panel_stride,
                              int64_t groups) {
    const auto weights = [&](int vector) BRNN_INLINE_LAMBDA {
      const int64_t offset = vector / kPanelVectors * panel_stride + vector % kPanelVectors * kVectorBytes;
      return Kind::arrange(load_groups<Vector>(w + offset));
    };
    const auto input = [&](int row) BRNN_INLINE_LAMBDA { return broadcast_group<Vector>(x + row * x_stride); };
    const auto add = [&](int row, int vector, Vector a, Vector b) BRNN_INLINE_LAMBDA {
      Vector sum = Kind::dot(sums[row][vector], a, b);
      if constexpr (!kIsFloat) pin(sum);
      sums[row][vector] = sum;
    };
#pragma GCC unroll 2
    for (int64_t group = 0; group < groups; ++group, x += kGroupBytes, w += kPanelVectors * kVectorBytes) {
      // The shorter side stays in registers, and the longer passes through one.
      if constexpr (Rows < Vectors) {
        Vector inputs[Rows];
        unrolled<Rows>([&](int row) BRNN_INLINE_LAMBDA { inputs[row] = input(row); });
        unrolled<Vectors>([&](int vector) BRNN_INLINE_LAMBDA {
          Vector b = weights(vector);
          if constexpr (Rows > 1) pin(b);
          unrolled<Rows>([&](int row) BRNN_INLINE_LAMBDA { add(row, vector, inputs[row], b); });
        });
      } else {
        Vector panel[Vectors];
        unrolled<Vectors>([&](int vector) BRNN_INLINE_LAMBDA { panel[vector] = weights(vector); });
        unrolled<Rows>([&](int row) BRNN_INLINE_LAMBDA {
          const Vector a = input(row);
          unrolled<Vectors>([&](int vector) BRNN_INLINE_LAMBDA { add(row, vector, a, panel[vector]); });
        });
      }
    }
  }

  BRNN_INLINE Floats result(const Product& p, int64_t first_row, int64_t column, int row, int vector,
                            Floats addend) const {
    if constexpr (kIsFloat) {
      return sums[row][vector] + addend;
    } else {
      const RowScale& x = p.x_scales[first_row + row];
      const int64_t at = column + vector * kLanes;
      Floats sum = xsimd::to_float(sums[row][vector]);
      if constexpr (Kind::kValuesPerGroup == 4) sum = xsimd::fnma(Floats(x.zero), load(p.w_sums + at), sum);
      return xsimd::fma(sum * load(p.w_scales + at), Floats(x.scale), addend);
    }
  }
};

// The last columns of a matrix, from a tile's results in memory.
[[gnu::noinline]] void finish_part(const Product& p, const Floats* results, int64_t vectors, int64_t first_row,
                                   int64_t rows, int64_t column) {
  for (int64_t row = first_row; row < first_row + rows; ++row, results += vectors) {
    for (int64_t at = column, vector = 0; at < p.columns; at += kLanes, ++vector) {
      store_up_to(p.y + row * p.y_stride + at, results[vector], p.columns - at);
    }
  }
}

// Copies the addends of those columns, and zeros past them.
[[gnu::noinline]] void gather_part(const Product& p, Floats* addends, int64_t vectors, int64_t first_row, int64_t rows,
                                   int64_t column) {
  for (int64_t row = first_row; row < first_row + rows; ++row) {
    for (int64_t at = column; at < column + vectors * kLanes; at += kLanes) {
      const bool present = p.addend && at < p.columns;
      *addends++ = present ? load_up_to(p.addend + row * p.addend_stride + at, p.columns - at) : Floats(0.0F);
    }
  }
}

alignas(64) constexpr float kZeros[12 * kLanes] = {};

// `tiles` tiles, one below the other.
template <class Kind, int Rows, int Vectors>
void multiply_tiles(const Product& product, int64_t first_row, int64_t tiles, int64_t panel) {
  using Sums = Tile<Kind, Rows, Vectors>;
  const Product p = product;  // or each store would make the compiler read it again
  const int64_t column = panel * kPanelColumns;
  const bool is_whole = column + Vectors * kLanes <= p.columns;
  Floats part[Rows * Vectors];
  for (; tiles > 0; --tiles, first_row += Rows) {
    const float* addend = p.addend ? p.addend + first_row * p.addend_stride + column : kZeros;
    int64_t addend_stride = p.addend ? p.addend_stride : 0;
    float* y = p.y + first_row * p.y_stride + column;
    int64_t y_stride = p.y_stride;
    if (!is_whole) [[unlikely]] {
      gather_part(product, part, Vectors, first_row, Rows, column);
      addend = y = reinterpret_cast<float*>(part);
      addend_stride = y_stride = Vectors * kLanes;
    }
    Sums tile;
    Sums::for_each_sum([&](int row, int vector) BRNN_INLINE_LAMBDA { tile.sums[row][vector] = {0}; });
    tile.accumulate(p.x + first_row * p.x_stride, p.x_stride, p.w + panel * p.panel_stride, p.panel_stride, p.groups);
    Sums::for_each_sum([&](int row, int vector) BRNN_INLINE_LAMBDA {
      const Floats added = load(addend + row * addend_stride + vector * kLanes);
      store(y + row * y_stride + vector * kLanes, tile.result(p, first_row, column, row, vector, added));
    });
    if (!is_whole) [[unlikely]] {
      finish_part(product, part, Vectors, first_row, Rows, column);
    }
  }
}

using TileFunction = void (*)(const Product&, int64_t first_row, int64_t tiles, int64_t panel);

// By rows and vectors. Past one panel, a tile takes whole panels.
template <class Kind>
struct TileTable {
  TileFunction functions[Kind::kMaxRows + 1][13] = {};

  template <int Rows = 1, int Vectors = 1>
  constexpr void fill() {
    constexpr int kTaken =
        Vectors <= kPanelVectors ? Vectors : (Vectors + kPanelVectors - 1) / kPanelVectors * kPanelVectors;
    functions[Rows][Vectors] = multiply_tiles<Kind, Rows, kTaken>;
    if constexpr (Vectors < max_panels<Kind>(Rows) * kPanelVectors) {
      fill<Rows, Vectors + 1>();
    } else if constexpr (Rows < Kind::kMaxRows) {
      fill<Rows + 1, 1>();
    }
  }
  constexpr TileTable() { fill(); }
};

// `total` split into the fewest parts of at most `limit`, as evenly as can be: `longer` of them have size + 1.
struct Split {
  int32_t parts;
  int32_t size;
  int32_t longer;

  BRNN_INLINE Split(int64_t total, int32_t limit) : parts(1), size(static_cast<int32_t>(total)), longer(0) {
    if (total <= limit) return;
    parts = (size + limit - 1) / limit;
    longer = size % parts;
    size /= parts;
  }
};

template <class Kind>
void multiply(const Product& p) {
  static constexpr TileTable<Kind> kTiles;
  if (p.rows == 0 || p.columns == 0) return;
  const int64_t vectors = (p.columns + kLanes - 1) / kLanes;
  const Split rows(p.rows, Kind::kMaxRows);
  const Split panels((vectors + kPanelVectors - 1) / kPanelVectors, max_panels<Kind>(rows.size + (rows.longer > 0)));
  for (int64_t index = 0; index < panels.parts; ++index) {
    const int64_t part = p.backwards ? panels.parts - 1 - index : index;
    const int64_t panel = part * panels.size + smaller(part, panels.longer);
    const int64_t width =
        smaller((panels.size + (part < panels.longer)) * int64_t{kPanelVectors}, vectors - panel * kPanelVectors);
    if (rows.longer > 0) kTiles.functions[rows.size + 1][width](p, 0, rows.longer, panel);
    kTiles.functions[rows.size][width](p, int64_t{rows.longer} * (rows.size + 1), rows.parts - rows.longer, panel);
  }
}

// The tile of a large product, on operands that stay in the first-level cache.
template <class Kind>
int64_t spin(int64_t rounds) {
  constexpr int64_t kGroups = 96;
  alignas(64) std::byte operands[kGroups * kPanelVectors * kVectorBytes] = {};
  Tile<Kind, Kind::kMaxRows, kPanelVectors> tile;
  tile.for_each_sum([&](int row, int vector) BRNN_INLINE_LAMBDA { tile.sums[row][vector] = {0}; });
  for (int64_t round = 0; round < rounds; ++round) {
    asm volatile("" : : "r"(operands) : "memory");
    tile.accumulate(operands, kGroups * kGroupBytes, operands, 0, kGroups);
  }
  tile.for_each_sum([&](int row, int vector) BRNN_INLINE_LAMBDA {
    std::memcpy(operands + (row * kPanelVectors + vector) * kVectorBytes, &tile.sums[row][vector], kVectorBytes);
  });
  asm volatile("" : : "r"(operands) : "memory");
  return rounds * kGroups * Kind::kValuesPerGroup * Kind::kMaxRows * kPanelColumns;
}

}  // namespace

extern const MatrixKernels kMatrix = {kPanelColumns,
                                      {{multiply<Float32>, stage_float, spin<Float32>},
                                       {multiply<Int16>, stage_int16, spin<Int16>},
                                       {multiply<Int8>, stage_int8, spin<Int8>}}};

}  // namespace brnn::BRNN_ISA
