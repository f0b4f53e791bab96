#pragma once

#include "base/function_ref.h"
#include "ops/layers/packed_matrix.h"

namespace brnn {

// y = activation(x * w + bias), in blocks that fit the cache, on as many threads as pay.
struct Linear {
  const PackedMatrix& w;
  const float* bias;
  Activation activation;

  void apply(Context& context, ConstRows x, int64_t rows, Rows y) const;
  // For rows that have to be put together: `gather` writes `count` of them, from `first` on.
  void apply(Context& context, FunctionRef<void(int64_t first, int64_t count, Rows x)> gather, int64_t rows,
             Rows y) const;
};

void activate(const Activation& activation, Rows y, int64_t rows, int64_t columns);

}  // namespace brnn
