#include "ops/layers/packed_matrix.h"

#include <algorithm>
#include <numeric>

#include "ops/layers/quantise.h"

namespace brnn {
namespace {

// Puts one row into `values`, in `precision`, and returns its scale. Integers that fit are kept as they are.
float convert_row(const StoredTensor& weights, int64_t row, Precision precision, float* floats, std::byte* values) {
  const int64_t depth = weights.row_size();
  if (precision == Precision::fp32) {
    weights.read_row(row, reinterpret_cast<float*>(values));
    return 1;
  }
  if (weights.precision == precision) {
    std::copy_n(weights.row_values(row), depth * size_of(precision), values);
    if (is_within_bounds(values, depth, precision)) return weights.row_scale(row);
  }
  weights.read_row(row, floats);
  return quantise_row(floats, depth, precision, values);
}

}  // namespace

PackedMatrix::PackedMatrix(int64_t columns, int64_t depth, Precision precision, WeightMemory memory)
    : precision_(depth > kMaxQuantisedRow ? Precision::fp32 : precision),
      columns_(columns),
      depth_(depth),
      groups_(ceil_div(depth * size_of(precision_), kGroupBytes)),
      panel_columns_(kernels().matrix.panel_columns),
      padded_columns_(round_up(columns, panel_columns_)),
      // An odd number of cache lines, so that panels read side by side fall in different cache sets.
      panel_stride_((ceil_div(groups_ * panel_columns_ * kGroupBytes, kCacheLine) | 1) * kCacheLine) {
  kernel_ = &kernels().matrix.by_precision[static_cast<int>(precision_)];
  const int64_t header = round_up(2 * padded_columns_ * kGroupBytes, kCacheLine);
  memory_ = memory.take(header + padded_columns_ / panel_columns_ * panel_stride_);
  panels_ = memory_.data() + header;
}

PackedMatrix::PackedMatrix(const StoredTensor& weights, int64_t first_row, int64_t columns, Precision precision,
                           WeightMemory memory, const UnitBlocks& order)
    : PackedMatrix(columns, weights.row_size(), precision, memory) {
  fill(weights, first_row, memory, order);
}

void PackedMatrix::fill(const StoredTensor& weights, int64_t first_row, WeightMemory memory, const UnitBlocks& order) {
  const Buffer floats = memory.scratch(depth_ * kGroupBytes);
  const Buffer converted = memory.scratch(panel_columns_ * padded_stride(groups_) * kGroupBytes);
  const Rows rows{converted.as<float>(), padded_stride(groups_)};  // of groups, whatever they hold
  float* scales = memory_.as<float>();
  float* sums = scales + padded_columns_;
  for (int64_t first = 0; first < columns_; first += panel_columns_) {
    for (int64_t column = first; column < first + panel_columns_; ++column) {
      float* row = rows[column - first];
      scales[column] = sums[column] = 0;
      if (column >= columns_) {
        std::fill_n(row, groups_, 0.0F);
        continue;
      }
      row[groups_ - 1] = 0;
      scales[column] = convert_row(weights, first_row + order.source(column), precision_, floats.as<float>(),
                                   reinterpret_cast<std::byte*>(row));
      const auto* bytes = reinterpret_cast<const int8_t*>(row);
      if (precision_ == Precision::int8) sums[column] = static_cast<float>(std::accumulate(bytes, bytes + depth_, 0));
    }
    kernels().rows.transpose(rows.data, rows.stride, panel(first), panel_columns_, groups_, panel_columns_);
  }
}

void PackedMatrix::fill_transposed(ConstRows weights) {
  for (int64_t first = 0; first < columns_; first += panel_columns_) {
    const int64_t width = std::min(panel_columns_, columns_ - first);
    if (width < panel_columns_) std::fill_n(panel(first), depth_ * panel_columns_, 0.0F);
    kernels().windows.copy_patches(
        {weights.data + first, weights.stride, 0, width, 1, 1, depth_, width, panel(first), panel_columns_}, 0);
  }
}

StagedRows PackedMatrix::carve_staging(Carver& carver, int64_t rows) const {
  const int64_t stride = padded_stride(depth_) * size_of(precision_);
  return {carver.take<std::byte>(rows * stride), stride, carver.take<RowScale>(rows)};
}

}  // namespace brnn
