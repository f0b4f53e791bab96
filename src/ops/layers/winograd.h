#pragma once

#include <vector>

#include "ops/layers/packed_matrix.h"
#include "ops/layers/window.h"

namespace brnn {

// A 3x3 convolution in a quarter (or four ninths) of the multiply-adds.
class Winograd {
 public:
  // Whether the saving outweighs the transforms. It depends on the layer alone, so that a row's result does not
  // depend on the rest of its batch.
  static bool pays(const Window& window, int64_t input_channels, int64_t output_channels);

  Winograd(const StoredTensor& weights, Precision precision, WeightMemory memory);

  void apply(Context& context, const Sliding& sliding, const float* x, const float* bias, const Activation& activation,
             float* y) const;

 private:
  int64_t tile_size_;  // output pixels along each side
  std::vector<PackedMatrix> points_;
};

}  // namespace brnn
