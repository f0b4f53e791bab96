#include <algorithm>

#include "ops/activation.h"
#include "ops/layers/filters.h"
#include "ops/layers/makers.h"
#include "ops/layers/runs.h"
#include "ops/layers/weights.h"
#include "ops/layers/winograd.h"

namespace brnn {
namespace {

// The weights in the form of the method that suits them; the other two are empty.
struct Filters {
  FilterShape shape;
  std::vector<PackedMatrix> groups;
  std::vector<float> depthwise;  // [tap][channel]
  std::optional<Winograd> winograd;
};

// Whether each output pixel's taps lie together in the input, and all pixels of an image the same distance apart.
bool has_patches_in_place(const Sliding& sliding) {
  const WindowAxis& height = sliding.height;
  const WindowAxis& width = sliding.width;
  const auto is_unpadded = [](const WindowAxis& axis) { return axis.pad_begin == 0 && axis.pad_end == 0; };
  if (!is_unpadded(height) || !is_unpadded(width) || height.kernel != 1 || width.span() != width.kernel) return false;
  const bool lines_follow_on = width.output * width.stride == width.input && height.stride == 1;
  // An image at a time, unless they are so short that copying them costs less.
  return lines_follow_on || (height.input == 1 && width.output >= 48);
}

class Conv final : public Op {
 public:
  explicit Conv(NodeSpec& spec)
      : window_(spec.attrs()),
        groups_(FilterShape::read_groups(spec.attrs())),
        activation_(optional_activation(spec.attrs())),
        kernels_(kernels().windows),
        filters_(spec, 1, form(), [this](auto&&... arguments) { return pack(arguments...); }) {}

  void run(Call& call) const override {
    std::optional<Filters> room;
    const Filters& filters = filters_.get(call, room, [this](auto&&... arguments) { return pack(arguments...); });
    const Sliding sliding = window_.slide(call.input(0));
    filters.shape.check(sliding);
    const float* x = call.input(0).data<float>();
    const float* bias = optional_floats(call, 2, filters.shape.outputs(), "bias");
    float* y = call.output(0, DType::float32, sliding.output_shape(filters.shape.outputs())).data<float>();
    if (sliding.pixels() == 0) return;
    if (filters.winograd) {
      filters.winograd->apply(call.context, sliding, x, bias, activation_, y);
    } else if (!filters.depthwise.empty()) {
      run_depthwise(call.context, sliding, filters.depthwise.data(), x, bias, y);
    } else {
      run_groups(call.context, sliding, filters, x, bias, y);
    }
  }

 private:
  std::string form() const {
    return text("conv ", groups_, " ", window_.taps(),
                Winograd::pays(window_, INT64_MAX, INT64_MAX) ? " winograd" : "");
  }

  Filters pack(const StoredTensor& weights, Precision precision, WeightMemory memory) const {
    const int64_t taps = window_.taps();
    Filters filters{FilterShape::of(weights, groups_, taps), {}, {}, {}};
    const FilterShape& shape = filters.shape;
    if (groups_ > 1 && shape.group_inputs == 1 && shape.group_outputs == 1) {
      const Tensor floats = weights.read();
      for (int64_t at = 0; at < taps * groups_; ++at) {
        filters.depthwise.push_back(floats.data<float>()[at % groups_ * taps + at / groups_]);
      }
    } else if (groups_ == 1 && memory.is_lasting() && Winograd::pays(window_, shape.inputs(), shape.outputs())) {
      filters.winograd.emplace(weights, precision, memory);
    } else {
      for (int64_t group = 0; group < groups_; ++group) {
        filters.groups.emplace_back(weights, group * shape.group_outputs, shape.group_outputs,
                                    groups_ == 1 ? precision : Precision::fp32, memory);
      }
    }
    return filters;
  }

  void run_depthwise(Context& context, const Sliding& sliding, const float* w, const float* x, const float* bias,
                     float* y) const {
    const int64_t w_row_step = sliding.width.kernel * sliding.channels;
    context.count_multiply_adds(static_cast<double>(sliding.pixels() * sliding.channels) *
                                static_cast<double>(sliding.taps()));
    compute_runs(context, sliding, x, y, activation_, [&](const WindowRun& run, const RunPlace& place) {
      kernels_.depthwise(run, w + place.first_tap_row * w_row_step + place.first_tap * run.channels, w_row_step, bias);
    });
  }

  void run_groups(Context& context, const Sliding& sliding, const Filters& filters, const float* x, const float* bias,
                  float* y) const {
    const FilterShape& shape = filters.shape;
    const WindowAxis& width = sliding.width;
    const bool in_place = has_patches_in_place(sliding) && (groups_ == 1 || width.kernel == 1);
    const int64_t pieces = width.output * width.stride == width.input ? 1 : sliding.images;
    for (int64_t group = 0; group < groups_; ++group) {
      const Linear layer{filters.groups[static_cast<size_t>(group)],
                         ConstRows{bias}.from(0, group * shape.group_outputs).data, activation_};
      const float* group_x = x + group * shape.group_inputs;
      const Rows group_y{y + group * shape.group_outputs, shape.outputs()};
      if (!in_place) {
        const auto gather = [&](int64_t first, int64_t count, Rows patches) {
          copy_patches(sliding, group_x, shape.group_inputs, first, count, patches);
        };
        layer.apply(context, gather, sliding.pixels(), group_y);
        continue;
      }
      for (int64_t piece = 0; piece < pieces; ++piece) {
        const ConstRows patches{group_x + piece * width.input * sliding.channels, width.stride * sliding.channels};
        layer.apply(context, patches, sliding.pixels() / pieces, group_y.from(piece * width.output));
      }
    }
  }

  void copy_patches(const Sliding& sliding, const float* x, int64_t channels, int64_t first, int64_t count,
                    Rows patches) const {
    const int64_t row_step = sliding.width.kernel * channels;
    sliding.for_each_run(x, first, count, [&](WindowRun& run, const RunPlace& place) {
      float* patch = patches[place.pixel - first];
      if (run.rows * run.taps < sliding.taps()) std::fill_n(patch, run.pixels * patches.stride, 0.0F);
      run.channels = channels;
      run.y = patch + place.first_tap_row * row_step + place.first_tap * channels;
      run.y_step = patches.stride;
      kernels_.copy_patches(run, row_step);
    });
  }

  Window window_;
  int64_t groups_;
  Activation activation_;
  const WindowKernels& kernels_;
  Weights<Filters> filters_;
};

}  // namespace

std::unique_ptr<const Op> make_conv(NodeSpec& spec) { return make_op<Conv>(spec); }

}  // namespace brnn
