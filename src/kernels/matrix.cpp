#include "kernels/matrix.h"

#include "kernels/overlap.h"
#include "kernels/paired.h"
#include "kernels/staging.h"
#include "kernels/tile.h"

namespace brnn::BRNN_ISA {
namespace {

// Enough independent sums to hide the multipliers' latency.
constexpr int kMaxVectors = 8;

// Fewer rows take more panels at once.
template <class Kind>
constexpr int max_panels(int rows) {
  const int vectors = Kind::kMaxRows * kPanelVectors / rows;
  const int panels = (vectors > kMaxVectors ? kMaxVectors : vectors) / kPanelVectors;
  return panels > 1 ? panels : 1;
}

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

alignas(64) constexpr float kZeros[kMaxVectors * kLanes] = {};

// `tiles` tiles, one below the other.
template <class Kind, int Rows, int Vectors>
void multiply_tiles(const Product& product, int64_t first_row, int64_t tiles, int64_t panel) {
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
    Tile<Kind, Rows, Vectors> tile;
    tile.clear();
    tile.add_groups(Operands::of(p, first_row, panel), p.groups);
    tile.finish(p, first_row, column, addend, addend_stride, y, y_stride);
    if (!is_whole) [[unlikely]] {
      finish_part(product, part, Vectors, first_row, Rows, column);
    }
  }
}

using TileFunction = void (*)(const Product&, int64_t first_row, int64_t tiles, int64_t panel);

// By rows and vectors. Past one panel, a tile takes whole panels.
template <class Kind>
struct TileTable {
  TileFunction functions[Kind::kMaxRows + 1][kMaxVectors + 1] = {};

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
BRNN_INLINE void multiply_rows(const Product& p, const Split rows) {
  static constexpr TileTable<Kind> kTiles;
  const int64_t vectors = (p.columns + kLanes - 1) / kLanes;
  // A step starts with the last tile of the one before, and more of a narrow tile is still in the first-level cache.
  const bool is_deep = kLanes == 16 && p.rows == 1 && p.groups > 64 && p.groups <= 256;
  const Split panels((vectors + kPanelVectors - 1) / kPanelVectors,
                     is_deep ? 1 : max_panels<Kind>(rows.size + (rows.longer > 0)));
  for (int64_t index = 0; index < panels.parts; ++index) {
    const int64_t part = p.backwards ? panels.parts - 1 - index : index;
    const int64_t panel = part * panels.size + smaller(part, panels.longer);
    const int64_t width =
        smaller((panels.size + (part < panels.longer)) * int64_t{kPanelVectors}, vectors - panel * kPanelVectors);
    if (rows.longer > 0) kTiles.functions[rows.size + 1][width](p, 0, rows.longer, panel);
    kTiles.functions[rows.size][width](p, int64_t{rows.longer} * (rows.size + 1), rows.parts - rows.longer, panel);
  }
}

template <class Kind>
void multiply(const Product& p) {
  if (p.rows == 0 || p.columns == 0) return;
  // One row is a recurrent step, too short to pay for working out its split each time.
  p.rows == 1 ? multiply_rows<Kind>(p, Split(1, 1)) : multiply_rows<Kind>(p, Split(p.rows, Kind::kMaxRows));
}

// The tile of a large product, on operands that stay in the first-level cache.
template <class Kind>
int64_t spin(int64_t rounds) {
  constexpr int64_t kGroups = 96;
  alignas(64) std::byte operands[kGroups * kPanelVectors * kVectorBytes];
  // Zeros would draw less power, and a processor would run them at a clock that no real product gets.
  for (uint32_t at = 0; at < sizeof operands; at += kGroupBytes) {
    const uint32_t bits = (at * at * 2654435761U & 0x807FFFFFU) | 0x3F000000U;  // as a float, 0.5 to 1 in size
    std::memcpy(operands + at, &bits, sizeof bits);
  }
  Tile<Kind, Kind::kMaxRows, kPanelVectors> tile;
  tile.clear();
  for (int64_t round = 0; round < rounds; ++round) {
    asm volatile("" : : "r"(operands) : "memory");
    tile.add_groups({operands, kGroups * kGroupBytes, operands, 0}, kGroups);
  }
  tile.for_each_sum([&](int row, int vector) BRNN_INLINE_LAMBDA {
    std::memcpy(operands + (row * kPanelVectors + vector) * kVectorBytes, &tile.sums[row][vector], kVectorBytes);
  });
  asm volatile("" : : "r"(operands) : "memory");
  return rounds * kGroups * Kind::kValuesPerGroup * Kind::kMaxRows * kPanelColumns;
}

template <class Kind>
constexpr MatrixKernel kernel_for(decltype(MatrixKernel::stage) stage) {
  MatrixKernel kernel{multiply<Kind>, stage, spin<Kind>, nullptr};
  // Where it has been measured to pay. On AVX2, an int8 step is bound by its arithmetic already.
  if constexpr (kLanes == 16 || (kLanes == 8 && Kind::kValuesPerGroup < 4))
    kernel.multiply_beside = multiply_beside<Kind>;
  return kernel;
}

}  // namespace

extern constexpr MatrixKernels kMatrix = {
    kPanelColumns,
    {kernel_for<Float32>(stage_float), kernel_for<Int16>(stage_int16), kernel_for<Int8>(stage_int8)},
    multiply_paired,
    kPairsOverlap};

}  // namespace brnn::BRNN_ISA
