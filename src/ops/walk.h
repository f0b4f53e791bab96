// Visiting several strided arrays in step, a matrix at a time.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <utility>

#include "base/context.h"
#include "base/function_ref.h"
#include "ops/ranges.h"

namespace brnn {

// A dense array's strides, in elements.
inline Shape strides_of(const Shape& shape) {
  Shape strides = shape;
  int64_t stride = 1;
  for (int axis = shape.rank(); axis-- > 0;) {
    strides[axis] = stride;
    stride *= shape[axis];
  }
  return strides;
}

// The same for an array that is broadcast to `rank` axes: 0 along those that repeat it.
inline Shape broadcast_strides(const Shape& shape, int rank) {
  Shape strides;
  for (int axis = shape.rank(); axis < rank; ++axis) strides.push_back(0);
  for (int axis = 0; axis < shape.rank(); ++axis) {
    strides.push_back(shape[axis] == 1 ? 0 : shape.count(axis + 1, shape.rank()));
  }
  return strides;
}

template <size_t Arrays>
class Walk {
 public:
  using Offsets = std::array<int64_t, Arrays>;

  struct Axis {
    int64_t size;
    Offsets strides;
  };

  struct Tile {
    Offsets start;
    Axis rows;
    Axis columns;
  };

  using Visit = FunctionRef<void(const Tile&)>;

  // Two axes of size 1 come first, so that there are always rows and columns.
  Walk() { axes_[0] = axes_[1] = {1, {}}; }

  // Adds an axis inside those so far. One of size 1 vanishes, and one that every array runs on from the last joins it.
  void add(int64_t size, const Offsets& strides) {
    if (size == 1) return;
    count_ *= size;
    Axis& last = axes_[end_ - 1];
    bool runs_on = end_ > kPadding;
    for (size_t array = 0; array < Arrays; ++array) runs_on &= last.strides[array] == size * strides[array];
    if (runs_on) {
      last = {last.size * size, strides};
    } else {
      axes_[end_++] = {size, strides};
    }
  }

  int64_t count() const { return count_; }
  int rank() const { return end_ - kPadding; }
  const Axis& rows() const { return axes_[end_ - 2]; }
  const Axis& columns() const { return axes_[end_ - 1]; }

  // Makes the rows of the outer axis along which this array is dense. False if there is none.
  bool take_rows_along(size_t array) {
    for (int axis = kPadding; axis < end_ - 1; ++axis) {
      if (axes_[axis].strides[array] != 1) continue;
      std::swap(axes_[axis], axes_[end_ - 2]);
      return true;
    }
    return false;
  }

  // Visits the tiles in any order, on several threads where that pays. They fit the first-level cache, and hold several
  // rows only if those are whole or `max_columns` wide.
  void run(Context& context, double cycles_per_element, Visit visit, int64_t max_columns = kTileElements) const {
    if (count_ == 0) return;
    if (rank() <= 2 && count_ <= kTileElements) return visit({{}, rows(), columns()});
    const int64_t width = std::min(columns().size, max_columns);
    const int64_t height = std::min(rows().size, kTileElements / width);
    const Walk grid = in_tiles(height, width);
    const double cycles_per_tile = kCyclesToStartTile + static_cast<double>(width * height) * cycles_per_element;
    for_ranges(context, grid.count_, cycles_per_tile,
               [&](int64_t first, int64_t last) { visit_tiles(grid, height, width, first, last, visit); });
  }

  // Visits whole matrices, in order, on this thread.
  void run_in_order(Visit visit) const {
    if (count_ == 0) return;
    const Walk grid = in_tiles(rows().size, columns().size);
    visit_tiles(grid, rows().size, columns().size, 0, grid.count_, visit);
  }

 private:
  static constexpr int kPadding = 2;
  // The `tile` operator splits each of a tensor's axes in two.
  static constexpr int kMaxAxes = kPadding + 2 * kMaxRank;
  static constexpr int64_t kTileElements = 4096;
  static constexpr double kCyclesToStartTile = 30;
  using Position = std::array<int64_t, kMaxAxes>;

  static void move(Offsets& offsets, const Axis& axis, int64_t steps) {
    for (size_t array = 0; array < Arrays; ++array) offsets[array] += steps * axis.strides[array];
  }

  static Axis in_blocks(const Axis& axis, int64_t block) {
    Axis blocks{block == axis.size ? 1 : ceil_div(axis.size, block), {}};
    move(blocks.strides, axis, block);
    return blocks;
  }

  // The walk over the tiles' first elements.
  Walk in_tiles(int64_t height, int64_t width) const {
    Walk grid = *this;
    grid.axes_[end_ - 2] = in_blocks(rows(), height);
    grid.axes_[end_ - 1] = in_blocks(columns(), width);
    grid.count_ = 1;
    for (int axis = kPadding; axis < end_; ++axis) grid.count_ *= grid.axes_[axis].size;
    return grid;
  }

  void visit_tiles(const Walk& grid, int64_t height, int64_t width, int64_t first, int64_t last, Visit visit) const {
    Tile tile{{}, rows(), columns()};
    Position position = grid.seek(first, tile.start);
    for (; first < last; ++first, grid.advance(position, tile.start)) {
      tile.rows.size = std::min(height, rows().size - position[end_ - 2] * height);
      tile.columns.size = std::min(width, columns().size - position[end_ - 1] * width);
      visit(tile);
    }
  }

  Position seek(int64_t index, Offsets& offsets) const {
    Position position{};
    for (int axis = end_ - 1; index > 0; --axis) {
      position[axis] = index % axes_[axis].size;
      index /= axes_[axis].size;
      move(offsets, axes_[axis], position[axis]);
    }
    return position;
  }

  void advance(Position& position, Offsets& offsets) const {
    for (int axis = end_ - 1; axis >= kPadding; --axis) {
      if (++position[axis] < axes_[axis].size) return move(offsets, axes_[axis], 1);
      move(offsets, axes_[axis], 1 - std::exchange(position[axis], 0));
    }
  }

  std::array<Axis, kMaxAxes> axes_;
  int end_ = kPadding;
  int64_t count_ = 1;
};

// Over a dense result, which is array 0, and the operands that broadcast to its shape.
template <class... Shapes>
Walk<1 + sizeof...(Shapes)> broadcast_walk(const Shape& result, const Shapes&... operands) {
  Walk<1 + sizeof...(Shapes)> walk;
  const int64_t count = result.count();
  if (((operands.count() == count || operands.count() == 1) && ...)) {
    walk.add(count, {1, (operands.count() == count ? 1 : 0)...});
    return walk;
  }
  [&](const Shape& dense, const auto&... strides) {
    for (int axis = 0; axis < result.rank(); ++axis) walk.add(result[axis], {dense[axis], strides[axis]...});
  }(strides_of(result), broadcast_strides(operands, result.rank())...);
  return walk;
}

}  // namespace brnn
