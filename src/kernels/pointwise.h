// Functions of one element at a time. A result depends on its operands alone, never on its place in the array.
#pragma once

#include <cstdint>

namespace brnn {

// The float functions of the `unary` operator.
enum class UnaryFn : uint8_t {
  identity,
  relu,
  leaky_relu,
  thresholded_relu,
  elu,
  sigmoid,
  hard_sigmoid,
  hard_swish,
  swish,
  tanh,
  scaled_tanh,
  softplus,
  softsign,
  gelu,
  erf,
  affine,
  clip,
  exp,
  log,
  sqrt,
  square,
  cube,
  reciprocal,
  sin,
  cos,
  atan,
  floor,
  ceil,
  round,
  abs,
  neg,
  sign,
};

struct Activation {
  UnaryFn fn = UnaryFn::identity;
  float alpha = 0;
  float beta = 0;
};

// The functions of the `binary` operator. Those up to `prelu` have a float kernel.
enum class BinaryFn : uint8_t {
  add,
  sub,
  mul,
  div,
  min,
  max,
  prelu,
  pow,
  mod,
  fmod,
  equal,
  less,
  less_equal,
  logical_and,
  logical_or,
  logical_xor,
};

// An operand read as a matrix. A stride of 0 repeats it along that axis; the column stride is 0 or 1.
struct Plane {
  const float* data;
  int64_t row_stride;
  int64_t column_stride;
};

struct PointwiseKernels {
  // y may be x.
  void (*unary)(const Activation& activation, const float* x, float* y, int64_t count);
  // y is dense, and may be an operand that is dense too. At most one operand repeats along a row of several columns.
  void (*binary)(BinaryFn fn, const Plane& a, const Plane& b, float* y, int64_t rows, int64_t columns);
};

}  // namespace brnn
