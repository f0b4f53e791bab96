// Averages the outputs of overlapping windows. Logarithms are averaged as the probabilities that they stand for.
#pragma once

#include <cstdint>

#include "base/function_ref.h"
#include "base/tensor.h"

namespace brnn::stream {

// Adds `earlier` to the first frames of `sum`.
void accumulate(Tensor& sum, const Tensor& earlier, int axis, bool is_logarithm);

// Divides each frame of `sum` by its number of windows.
void average(Tensor& sum, int axis, bool is_logarithm, FunctionRef<int64_t(int64_t frame)> windows);

}  // namespace brnn::stream
