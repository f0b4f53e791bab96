// Two recurrent steps for one reading of the weights.
//
// A step goes through its blocks of units in turn. By the time it reads a block's weights, the blocks before have their
// new state, so the weights that join them to this block serve the next step too. That step goes the other way, and
// reads only the rest. So each step reads a triangle, and the blocks on the diagonal.
#pragma once

#include "kernels/overlap.h"

namespace brnn::BRNN_ISA {

// Two rows of these are enough sums to hide the multipliers' latency.
constexpr int kPairedVectors = 4;
// With fewer registers, they leave no room for a piece of the projection.
constexpr bool kPairsOverlap = kLanes == 16;

template <class StepTile>
BRNN_INLINE void add_range(StepTile& tile, const Product& p, int64_t column, int64_t first, int64_t last,
                           SideProduct* side) {
  Operands at = Operands::of(p, 0, column / kPanelColumns, first);
  if (p.columns - column <= kPanelColumns) at.panel_stride = 0;
  if constexpr (kPairsOverlap) {
    if (side) return add_groups_beside<Float32>(tile, at, last - first, *side);
  }
  tile.add_groups(at, last - first);
}

inline void multiply_paired(const PairedProduct& paired, SideProduct* side) {
  const Product& p = paired.product;
  for (int64_t column = 0; column < p.columns; column += kPairedVectors * kLanes) {
    const int64_t vectors = (p.columns - column) / kLanes;
    Tile<Float32, 2, kPairedVectors> both;
    both.clear();
    add_range(both, p, column, p.backwards ? paired.last_own : 0, p.backwards ? p.groups : paired.first_own, side);

    Tile<Float32, 1, kPairedVectors> lower;
    alignas(64) float upper[kPairedVectors * kLanes];
    unrolled<kPairedVectors>([&](int vector) BRNN_INLINE_LAMBDA {
      float* carried = paired.carried + column + vector * kLanes;
      lower.sums[0][vector] = p.backwards ? load(carried) : both.sums[0][vector];
      store(upper + vector * kLanes, p.backwards ? both.sums[0][vector] : load(carried));
      store(carried, both.sums[1][vector]);
    });
    add_range(lower, p, column, paired.first_own, paired.last_own, side);
    unrolled<kPairedVectors>([&](int vector) BRNN_INLINE_LAMBDA {
      if (vector >= vectors) return;
      const int64_t offset = vector * kLanes;
      store(p.y + column + offset, load(p.addend + column + offset) + lower.sums[0][vector] + load(upper + offset));
    });
  }
}

}  // namespace brnn::BRNN_ISA
