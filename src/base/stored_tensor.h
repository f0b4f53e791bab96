#pragma once

#include <cstddef>
#include <cstdint>

#include "base/tensor.h"

namespace brnn {

enum class Precision : uint8_t { fp32, int16, int8 };

constexpr int64_t size_of(Precision precision) {
  return precision == Precision::fp32 ? 4 : precision == Precision::int16 ? 2 : 1;
}

// A tensor as the model file holds it: maybe unaligned, maybe quantised, and there only while the model loads.
// Its rows lie along the last axis.
struct StoredTensor {
  DType dtype = DType::float32;
  Precision precision = Precision::fp32;  // of a float32 tensor's values
  Shape shape;
  const std::byte* values = nullptr;
  const std::byte* scales = nullptr;

  static StoredTensor of(const Tensor& tensor) {
    return {tensor.dtype(), Precision::fp32, tensor.shape(), tensor.bytes()};
  }

  int64_t row_size() const { return shape.rank() == 0 ? 1 : shape.back(); }
  const std::byte* row_values(int64_t row) const { return values + row * row_size() * size_of(precision); }
  float row_scale(int64_t row) const;
  void read_row(int64_t row, float* out) const;
  // An aligned copy with memory of its own, dequantised.
  Tensor read() const;
};

}  // namespace brnn
