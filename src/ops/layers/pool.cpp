#include "ops/layers/makers.h"
#include "ops/layers/runs.h"

namespace brnn {
namespace {

int64_t taps_with_padding(const WindowAxis& axis, int64_t position) {
  return axis.taps_within(position, -axis.pad_begin, axis.input + axis.pad_end).count;
}

class Pool final : public Op {
 public:
  explicit Pool(NodeSpec& spec)
      : window_(spec.attrs()),
        is_max_(spec.attrs().choice<bool>("fn", {{"max", true}, {"average", false}})),
        count_pads_(spec.attrs().flag("count_pads")),
        kernels_(kernels().windows) {}

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const Sliding sliding = window_.slide(x);
    Tensor& y = call.output(0, DType::float32, sliding.output_shape(sliding.channels));
    if (y.count() == 0) return;
    compute_runs(call.context, sliding, x.data<float>(), y.data<float>(), {},
                 [&](const WindowRun& run, const RunPlace& place) {
                   if (is_max_) return kernels_.max_pool(run);
                   const int64_t taps = count_pads_ ? taps_with_padding(sliding.height, place.row) *
                                                          taps_with_padding(sliding.width, place.column)
                                                    : run.rows * run.taps;
                   kernels_.sum_pool(run, 1 / static_cast<float>(std::max<int64_t>(taps, 1)));
                 });
  }

 private:
  Window window_;
  bool is_max_;
  bool count_pads_;
  const WindowKernels& kernels_;
};

}  // namespace

std::unique_ptr<const Op> make_pool(NodeSpec& spec) { return make_op<Pool>(spec); }

}  // namespace brnn
