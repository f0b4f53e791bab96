#pragma once

#include <algorithm>
#include <cstdint>

#include "base/stored_tensor.h"
#include "kernels/kernels.h"

namespace brnn {

// The order of a recurrent layer's gates in memory. Its units are cut into blocks, and each block has all its gates
// together, like a small layer. That lets a step finish one block before it starts the next (kernels/paired.h).
class UnitBlocks {
 public:
  // One block, which is ONNX's order.
  UnitBlocks() = default;

  // Integers are scaled by the whole state, so they cannot start on a part of it.
  static UnitBlocks choose(int64_t gates, int64_t units, Precision precision) {
    const int64_t size = gates * kLeastSize % kernels().matrix.panel_columns == 0 ? kLeastSize : 2 * kLeastSize;
    if (precision != Precision::fp32 || gates * units * units < kLeastWeights) return {};
    return {gates, units, size};
  }

  bool is_cut() const { return size_ != kWhole; }
  // Units in each block but the last.
  int64_t size() const { return size_; }

  // These five are for a layer that is cut.
  int64_t units() const { return units_; }
  int64_t columns() const { return gates_ * units_; }
  int64_t count() const { return ceil_div(units_, size_); }
  int64_t width() const { return gates_ * size_; }
  int64_t end_of(int64_t block) const { return std::min((block + 1) * size_, units_); }

  // Where a column comes from, in ONNX's order.
  int64_t source(int64_t column) const {
    if (!is_cut()) return column;
    const int64_t first = column / width() * size_;
    const int64_t count = std::min(size_, units_ - first);
    const int64_t within = column - first * gates_;
    return within / count * units_ + first + within % count;
  }

 private:
  static constexpr int64_t kWhole = int64_t{1} << 48;
  static constexpr int64_t kLeastSize = 32;
  // Fewer stay in the second-level cache, and come fast enough from there.
  static constexpr int64_t kLeastWeights = 96 * 1024;

  UnitBlocks(int64_t gates, int64_t units, int64_t size) : gates_(gates), units_(units), size_(size) {}

  int64_t gates_ = 0;
  int64_t units_ = 0;
  int64_t size_ = kWhole;
};

}  // namespace brnn
