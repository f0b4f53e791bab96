#pragma once

#include <cstdint>

namespace brnn {

// The float functions of the `unary` operator.
enum class UnaryFn : uint8_t { identity, relu, leaky_relu, sigmoid, hard_sigmoid, hard_swish, tanh, clip };

struct Activation {
  UnaryFn fn = UnaryFn::identity;
  float alpha = 0;
  float beta = 0;
};

struct PointwiseKernels {
  // y may be x.
  void (*unary)(const Activation& activation, const float* x, float* y, int64_t count);
};

}  // namespace brnn
