// Matrix products in float32, int16 and int8.
//
// All three precisions share one layout. A *group* is four bytes of a row: one float, two int16 or four int8. Weights
// lie in panels of `panel_columns` output columns, ordered [panel][group][column]. Each output sums its groups in
// order, whatever tile it falls in, so it does not depend on the other rows or on how the work is split.
#pragma once

#include <cstddef>
#include <cstdint>

namespace brnn {

constexpr int64_t kGroupBytes = 4;
// The widest vector of any instruction set, in floats.
constexpr int64_t kMaxLanes = 16;
constexpr int64_t kMaxPanelColumns = 4 * kMaxLanes;

// int16 rows, of weights and of inputs, are scaled to this Euclidean norm at most. Rounding leaves it below
// 46,340, the root of 2^31, so by Cauchy-Schwarz no sum overflows.
constexpr float kInt16Norm = 46000;

// A quantised input row stands for (values - zero) * scale.
struct RowScale {
  float scale;
  float zero;
};

// y = addend + x * w
struct Product {
  const std::byte* x;
  int64_t x_stride;  // in bytes
  const RowScale* x_scales;
  const std::byte* w;
  int64_t panel_stride;  // in bytes
  const float* w_scales;
  const float* w_sums;    // of each column's integers
  const float* addend;    // may be null, or y
  int64_t addend_stride;  // 0 for a bias
  float* y;
  int64_t y_stride;
  int64_t rows;
  int64_t columns;
  int64_t groups;
  // Starts with the last panel, which a product that has just run forwards has left in cache.
  bool backwards;
};

// A product that is done a piece at a time, beside others. Its addend is a bias, and its columns fill whole vectors.
struct SideProduct {
  static constexpr int64_t kRowMultiple = 4;
  static constexpr int64_t kMaxRows = 48;

  Product product;
  // The next piece.
  int64_t column;
  int64_t group;
  int64_t row;
  alignas(64) std::byte sums[kMaxRows * kMaxPanelColumns * kGroupBytes];
};

// One block of units in a float32 step: y = addend + (the groups up to `last_own`) + (the rest), in that order.
// x has two rows, the old state and the new. The new is ready before the block's own groups, or if `backwards`, after.
struct PairedProduct {
  Product product;
  int64_t first_own;
  int64_t last_own;
  // Sums over the other side's groups, from the step before; replaced by those for the next. It needs a panel of slack.
  float* carried;
};

struct MatrixKernel {
  void (*multiply)(const Product& product);
  // Writes a row as `multiply` reads it, rounded up to kMaxLanes values.
  RowScale (*stage)(const float* row, int64_t count, std::byte* staged);
  // Does `rounds` rounds of multiply-adds with no wait for memory, and returns how many that was.
  int64_t (*spin)(int64_t rounds);
  // Multiplies one row, with an addend and whole vectors, and advances `side` while the row's weights are on their
  // way. With no row, it takes `side` to the end of a panel. May be null.
  void (*multiply_beside)(const Product* row, SideProduct& side);
};

struct MatrixKernels {
  int64_t panel_columns;
  MatrixKernel by_precision[3];
  // The columns fill whole vectors. `side` is null unless `pairs_overlap`.
  void (*multiply_paired)(const PairedProduct& paired, SideProduct* side);
  bool pairs_overlap;
};

}  // namespace brnn
