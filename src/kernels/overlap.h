// A recurrent step at batch 1 uses each weight once, so it waits for the cache with the multipliers half idle. The
// projection of later steps' inputs is the opposite. Here the two share one loop.
#pragma once

#include "kernels/tile.h"

namespace brnn::BRNN_ISA {

// A piece's weights must stay in the first-level cache while the step's stream through it.
constexpr int64_t kPieceGroups = kLanes == 16 ? 32 : 64;

// Does the next piece of `side`, and up to `left` groups of `step` with it. Returns how many of those.
template <class Kind, class StepTile>
BRNN_INLINE int64_t advance_piece(SideProduct& side, StepTile& step, Operands& step_at, int64_t left) {
  using Piece = Tile<Kind, SideProduct::kRowMultiple, kPanelVectors>;
  static_assert(sizeof(Piece) * (SideProduct::kMaxRows / SideProduct::kRowMultiple) <= sizeof side.sums);
  const Product& p = side.product;
  const int64_t remaining = p.groups - side.group;
  const int64_t groups = remaining < kPieceGroups + kPieceGroups / 2 ? remaining : kPieceGroups;
  auto* saved = reinterpret_cast<typename Kind::Vector*>(side.sums) + side.row * kPanelVectors;
  Piece piece;
  piece.for_each_sum([&](int row, int vector) BRNN_INLINE_LAMBDA {
    piece.sums[row][vector] = side.group == 0 ? Kind::zero() : saved[row * kPanelVectors + vector];
  });
  Operands at = Operands::of(p, side.row, side.column / kPanelColumns, side.group);
  // Weights this large may have left the cache: the pieces that share these each ask for a part of the next.
  constexpr int64_t kColdBytes = int64_t{2} << 20;
  constexpr int64_t kPieceBytes = kPieceGroups * kPanelVectors * kVectorBytes;
  constexpr int64_t kPartBytes = kPieceBytes / 4;
  if (const int64_t part = side.row / SideProduct::kRowMultiple;
      part < 4 && p.columns * p.groups * kGroupBytes > kColdBytes) {
    const std::byte* ahead = at.w + groups * kPanelVectors * kVectorBytes + part * kPartBytes;
    unrolled<kPartBytes / 64>([&](int64_t line) BRNN_INLINE_LAMBDA { __builtin_prefetch(ahead + 64 * line, 0, 2); });
  }
  const int64_t shared = smaller(groups, left);
  for (int64_t group = 0; group < shared; ++group) {
    piece.add_group(at);
    step.add_group(step_at);
  }
  for (int64_t group = shared; group < groups; ++group) piece.add_group(at);

  if (groups == remaining) {
    piece.finish(p, side.row, side.column, p.addend + side.column, 0, p.y + side.row * p.y_stride + side.column,
                 p.y_stride, static_cast<int>((p.columns - side.column) / kLanes));
  } else {
    piece.for_each_sum([&](int row, int vector)
                           BRNN_INLINE_LAMBDA { saved[row * kPanelVectors + vector] = piece.sums[row][vector]; });
  }
  side.row += SideProduct::kRowMultiple;
  if (side.row >= p.rows) {
    side.row = 0;
    side.group = groups == remaining ? 0 : side.group + groups;
    if (groups == remaining) side.column = smaller(side.column + kPanelColumns, p.columns);
  }
  return shared;
}

template <class Kind, class StepTile>
BRNN_INLINE void add_groups_beside(StepTile& step, Operands at, int64_t groups, SideProduct& side) {
  while (groups > 0 && side.column < side.product.columns) groups -= advance_piece<Kind>(side, step, at, groups);
  step.add_groups(at, groups);
}

template <class Kind>
void multiply_beside(const Product* row, SideProduct& side) {
  Tile<Kind, 1, 2 * kPanelVectors> tile;
  if (!row) {
    Operands nothing{};
    tile.clear();
    while (side.row != 0 || side.group != 0) advance_piece<Kind>(side, tile, nothing, 0);
    return;
  }
  const Product& p = *row;
  const int64_t panels = (p.columns + kPanelColumns - 1) / kPanelColumns;
  const int64_t pairs = (panels + 1) / 2;
  for (int64_t index = 0; index < pairs; ++index) {
    const int64_t panel = 2 * (p.backwards ? pairs - 1 - index : index);
    Operands at = Operands::of(p, 0, panel);
    if (panel + 1 == panels) at.panel_stride = 0;
    tile.clear();
    add_groups_beside<Kind>(tile, at, p.groups, side);
    const int64_t column = panel * kPanelColumns;
    tile.finish(p, 0, column, p.addend + column, 0, p.y + column, 0, static_cast<int>((p.columns - column) / kLanes));
  }
}

}  // namespace brnn::BRNN_ISA
