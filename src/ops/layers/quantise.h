// Weights in int16 and int8, with a scale for each row. docs/precision.md explains the bounds.
#pragma once

#include <cstddef>
#include <cstdint>

#include "base/stored_tensor.h"

namespace brnn {

// A longer row could overflow a sum of int8 products, and stays in float32.
constexpr int64_t kMaxQuantisedRow = 65536;

constexpr Precision wider(Precision precision) {
  return precision == Precision::int8 ? Precision::int16 : Precision::fp32;
}

// Returns the scale. `values` must be aligned for its type.
float quantise_row(const float* row, int64_t count, Precision precision, std::byte* values);

// Whether a row that was quantised elsewhere keeps the bounds that quantise_row keeps.
bool is_within_bounds(const std::byte* values, int64_t count, Precision precision);

}  // namespace brnn
