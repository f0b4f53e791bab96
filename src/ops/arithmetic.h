#pragma once

#include "kernels/pointwise.h"
#include "ops/op.h"

namespace brnn {

DType binary_result_type(BinaryFn fn, DType operands);

// y = activation(fn(a, b)). The operands have one type and broadcast to y's shape; y may be one of them.
void apply_binary(Context& context, BinaryFn fn, const Tensor& a, const Tensor& b, Tensor& y,
                  const Activation& activation = {});

// y may be x.
void apply_unary(Context& context, const Activation& activation, const Tensor& x, Tensor& y);

}  // namespace brnn
