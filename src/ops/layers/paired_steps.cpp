#include "ops/layers/paired_steps.h"

#include <algorithm>

namespace brnn {

PairedSteps::PairedSteps(const UnitBlocks& blocks, Carver& carver)
    : blocks_(blocks),
      old_h_(carver.take_rows(1, blocks.units()).data),
      carried_(carver.take<float>(blocks.columns() + kMaxPanelColumns)) {}

// Carries what a step before the first would have, going backwards.
void PairedSteps::start(const PackedMatrix& r, const float* h, bool is_at_rest) {
  r_ = &r;
  h_ = h;
  backwards_ = false;
  std::fill_n(carried_, blocks_.columns() + kMaxPanelColumns, 0.0F);
  if (is_at_rest) return;
  const Product all = r.product(r.stage({h, 0}, 1, {}), 1, {}, {carried_, 0}, r.whole_columns());
  for (int64_t block = 0; block + 1 < blocks_.count(); ++block) {
    const Product part = r.columns_of(all, block * blocks_.width(), blocks_.width());
    r.kernel().multiply(r.inputs_of(part, blocks_.end_of(block), blocks_.units()));
  }
}

void PairedSteps::step(const float* addend, float* sums, SideProduct* side, FunctionRef<void(int64_t)> update) {
  std::copy_n(h_, blocks_.units(), old_h_);
  const StagedRows states = r_->stage({old_h_, h_ - old_h_}, 2, {});
  const Product all = r_->product(states, 2, {addend, 0}, {sums, 0}, r_->whole_columns(), backwards_);
  const auto multiply_paired = kernels().matrix.multiply_paired;
  const int64_t count = blocks_.count();
  for (int64_t index = 0; index < count; ++index) {
    const int64_t block = backwards_ ? count - 1 - index : index;
    const int64_t column = block * blocks_.width();
    const int64_t first = block * blocks_.size();
    multiply_paired({r_->columns_of(all, column, blocks_.width()), first, blocks_.end_of(block), carried_ + column},
                    side);
    update(first);
  }
  backwards_ = !backwards_;
}

void multiply_blocks(const PackedMatrix& r, const UnitBlocks& blocks, const Product& product, int64_t first,
                     int64_t count) {
  const int64_t width = blocks.width();
  const int64_t first_block = first / width;
  const int64_t parts = ceil_div(std::min(count, product.columns - first), width);
  for (int64_t index = 0; index < parts; ++index) {
    const int64_t block = first_block + (product.backwards ? parts - 1 - index : index);
    const int64_t last_own = blocks.end_of(block);
    Product part = r.columns_of(product, block * width, width);
    r.kernel().multiply(r.inputs_of(part, 0, last_own));
    part.addend = part.y;
    part.addend_stride = part.y_stride;
    if (last_own < blocks.units()) r.kernel().multiply(r.inputs_of(part, last_own, blocks.units()));
  }
}

}  // namespace brnn
