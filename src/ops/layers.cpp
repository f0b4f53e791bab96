#include "ops/layers.h"

#include "ops/layers/makers.h"

namespace brnn {

std::span<const OpEntry> layer_ops() {
  static constexpr OpEntry kOps[] = {
      {"conv", 1, make_conv},   {"conv_transpose", 1, make_conv_transpose},
      {"dense", 1, make_dense}, {"matmul", 1, make_matmul},
      {"pool", 1, make_pool},   {"recurrent", 3, make_recurrent},
  };
  return kOps;
}

}  // namespace brnn
