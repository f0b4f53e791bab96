// The recurrent product of a layer whose units are cut into blocks.
#pragma once

#include "base/function_ref.h"
#include "ops/layers/packed_matrix.h"

namespace brnn {

// The steps of one row, each of which does half the work of the next (kernels/paired.h).
class PairedSteps {
 public:
  PairedSteps(const UnitBlocks& blocks, Carver& carver);

  // `h` is the state, in the same scratch memory. `is_at_rest` says that it is all zeros.
  void start(const PackedMatrix& r, const float* h, bool is_at_rest);
  // sums = addend + h * r, a block at a time. `update` must then renew that block of h, given its first unit.
  void step(const float* addend, float* sums, SideProduct* side, FunctionRef<void(int64_t)> update);

 private:
  UnitBlocks blocks_;
  float* old_h_;
  float* carried_;
  const PackedMatrix* r_ = nullptr;
  const float* h_ = nullptr;
  bool backwards_ = false;
};

// `count` columns of any rows' product, from a block's first on. It adds in the order of paired steps, so that a row
// gives the same bits alone and in a batch.
void multiply_blocks(const PackedMatrix& r, const UnitBlocks& blocks, const Product& product, int64_t first,
                     int64_t count);

}  // namespace brnn
