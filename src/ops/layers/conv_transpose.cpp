#include <algorithm>

#include "ops/activation.h"
#include "ops/layers/filters.h"
#include "ops/layers/linear.h"
#include "ops/layers/makers.h"
#include "ops/layers/weights.h"

namespace brnn {
namespace {

// For each group, a matrix from an input pixel to all that it adds to the output: [tap][channel].
struct Spreaders {
  FilterShape shape;
  std::vector<PackedMatrix> groups;
};

class ConvTranspose final : public Op {
 public:
  explicit ConvTranspose(NodeSpec& spec)
      : window_(spec.attrs()),
        groups_(FilterShape::read_groups(spec.attrs())),
        activation_(optional_activation(spec.attrs())),
        kernels_(kernels().cells),
        spreaders_(
            spec, 1, text("conv_transpose ", groups_, " ", window_.taps()),
            [this](const StoredTensor& weights, Precision, WeightMemory memory) { return pack(weights, memory); }) {}

  void run(Call& call) const override {
    std::optional<Spreaders> room;
    const Spreaders& spreaders = spreaders_.get(
        call, room,
        [this](const StoredTensor& weights, Precision, WeightMemory memory) { return pack(weights, memory); });
    const FilterShape& shape = spreaders.shape;
    const Sliding sliding = window_.slide_transposed(call.input(0));
    shape.check(sliding);
    const float* bias = optional_floats(call, 2, shape.outputs(), "bias");
    const Rows y{call.output(0, DType::float32, sliding.output_shape(shape.outputs())).data<float>(), shape.outputs()};
    for (int64_t pixel = 0; pixel < sliding.pixels(); ++pixel) {
      bias ? std::copy_n(bias, y.stride, y[pixel]) : std::fill_n(y[pixel], y.stride, 0.0F);
    }
    if (sliding.pixels() == 0) return;

    constexpr int64_t kBlockFloats = 32 * 1024;
    const ConstRows x{call.input(0).data<float>(), shape.inputs()};
    const int64_t pixels = sliding.images * sliding.height.input * sliding.width.input;
    const int64_t width = sliding.taps() * shape.group_outputs;
    const int64_t block = std::min(pixels, std::max<int64_t>(kBlockFloats / width, 24));
    Tensor products = call.context.allocate(DType::float32, {block, width});
    const Rows shares{products.data<float>(), width};
    for (int64_t first = 0; first < pixels; first += block) {
      const int64_t count = std::min(block, pixels - first);
      for (int64_t group = 0; group < groups_; ++group) {
        const Linear layer{spreaders.groups[static_cast<size_t>(group)], nullptr, {}};
        layer.apply(call.context, x.from(first, group * shape.group_inputs), count, shares);
        for (int64_t pixel = 0; pixel < count; ++pixel) {
          spread(sliding, first + pixel, shares[pixel], shape.group_outputs, y.from(0, group * shape.group_outputs));
        }
      }
      call.context.checkpoint();
    }
    activate(activation_, y, sliding.pixels(), y.stride);
  }

 private:
  Spreaders pack(const StoredTensor& weights, WeightMemory memory) const {
    const int64_t taps = window_.taps();
    Spreaders spreaders{FilterShape::of(weights, groups_, taps), {}};
    const int64_t inputs = spreaders.shape.group_inputs;
    const int64_t outputs = spreaders.shape.group_outputs;
    const Tensor floats = weights.read();
    std::vector<float> rows(static_cast<size_t>(taps * outputs * inputs));
    const StoredTensor stored = StoredTensor::of(Tensor::borrow(DType::float32, {taps * outputs, inputs}, rows.data()));
    for (int64_t group = 0; group < groups_; ++group) {
      for (int64_t row = 0; row < taps * outputs; ++row) {
        const int64_t filter = group * outputs + row % outputs;
        std::copy_n(floats.data<float>() + (filter * taps + row / outputs) * inputs, inputs,
                    rows.data() + row * inputs);
      }
      spreaders.groups.emplace_back(stored, 0, taps * outputs, Precision::fp32, memory);
    }
    return spreaders;
  }

  // Here the window slides over the output, one position for each input pixel.
  void spread(const Sliding& sliding, int64_t pixel, const float* shares, int64_t channels, Rows y) const {
    const WindowAxis& height = sliding.height;
    const WindowAxis& width = sliding.width;
    const int64_t column = pixel % width.input;
    const int64_t row = pixel / width.input % height.input;
    const int64_t image = pixel / width.input / height.input;
    const WindowAxis::Taps rows = height.taps_within(row, 0, height.output);
    const WindowAxis::Taps taps = width.taps_within(column, 0, width.output);
    for (int64_t tap_row = rows.first; tap_row < rows.first + rows.count; ++tap_row) {
      const int64_t line = image * height.output + height.origin(row) + tap_row * height.dilation;
      for (int64_t tap = taps.first; tap < taps.first + taps.count; ++tap) {
        float* target = y[line * width.output + width.origin(column) + tap * width.dilation];
        kernels_.add_scaled(shares + (tap_row * width.kernel + tap) * channels, 1, target, channels);
      }
    }
  }

  Window window_;
  int64_t groups_;
  Activation activation_;
  const CellKernels& kernels_;
  Weights<Spreaders> spreaders_;
};

}  // namespace

std::unique_ptr<const Op> make_conv_transpose(NodeSpec& spec) { return make_op<ConvTranspose>(spec); }

}  // namespace brnn
