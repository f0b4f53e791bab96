// One step of one row, after the matrix products. Gates lie `units` apart, in ONNX's order.
#pragma once

#include <cstdint>

namespace brnn {

struct CellKernels {
  // The cells with default activations. They work in whole vectors, so every array needs kMaxLanes floats of slack.
  void (*lstm)(const float* gates, float* c, float* h, int64_t units);
  // With linear_before_reset: the products with x and with h come apart.
  void (*gru)(const float* from_x, const float* from_h, float* h, int64_t units);

  // The parts from which any other cell is put together. They touch `count` values exactly, and y may be an input.
  // y = a * b + c; c may be null.
  void (*multiply_add)(const float* a, const float* b, const float* c, float* y, int64_t count);
  // y = share * y + (1 - share) * other
  void (*blend)(const float* share, const float* other, float* y, int64_t count);
  // y = (y + other) * factor
  void (*add_scaled)(const float* other, float factor, float* y, int64_t count);
};

}  // namespace brnn
