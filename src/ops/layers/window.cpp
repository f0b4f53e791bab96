#include "ops/layers/window.h"

#include <algorithm>
#include <vector>

namespace brnn {
namespace {

// Far above any real window, and low enough that no position overflows.
constexpr int64_t kMaxExtent = int64_t{1} << 20;
constexpr int64_t kMaxInputSize = int64_t{1} << 40;

std::vector<int64_t> read_list(const Fields& attrs, const char* key, size_t count, int64_t fallback, int64_t least) {
  if (!attrs.has(key)) return std::vector<int64_t>(count, fallback);
  std::vector<int64_t> values = attrs.integers(key);
  if (values.size() != count) fail_model("'", key, "' has ", values.size(), " entries, not ", count);
  for (const int64_t value : values) {
    if (value < least || value > kMaxExtent) fail_model("'", key, "' cannot hold ", value);
  }
  return values;
}

}  // namespace

WindowAxis::Taps WindowAxis::taps_within(int64_t position, int64_t begin, int64_t end) const {
  const int64_t start = origin(position);
  const int64_t first = start >= begin ? 0 : ceil_div(begin - start, dilation);
  const int64_t last = start + span() <= end ? kernel : ceil_div(end - start, dilation);
  return first < last ? Taps{first, last - first} : Taps{0, 0};
}

Shape Sliding::output_shape(int64_t output_channels) const {
  if (spatial_axes == 1) return {images, width.output, output_channels};
  return {images, height.output, width.output, output_channels};
}

void Sliding::for_each_run(const float* x, int64_t first, int64_t count,
                           FunctionRef<void(WindowRun&, const RunPlace&)> visit) const {
  // Past this column, windows reach beyond the right edge.
  const int64_t last_whole = (width.input + width.pad_begin - width.span()) / width.stride;
  const int64_t line_size = width.input * channels;
  int64_t column = first % width.output;
  int64_t row = first / width.output % height.output;
  int64_t image = first / width.output / height.output;
  for (int64_t pixel = first; pixel < first + count;) {
    WindowAxis::Taps rows = height.taps_within(row, 0, height.input);
    const WindowAxis::Taps taps = width.taps_within(column, 0, width.input);
    if (taps.count == 0) rows.count = 0;
    const int64_t alike = taps.count == width.kernel ? std::min(last_whole + 1, width.output) - column : 1;
    const int64_t pixels = std::min(alike, first + count - pixel);
    const int64_t line = image * height.input + height.origin(row) + rows.first * height.dilation;
    const int64_t offset = (width.origin(column) + taps.first * width.dilation) * channels;
    WindowRun run{rows.count > 0 ? x + line * line_size + offset : x,
                  width.stride * channels,
                  height.dilation * line_size,
                  width.dilation * channels,
                  rows.count,
                  taps.count,
                  pixels,
                  channels,
                  nullptr,
                  0};
    visit(run, {pixel, row, column, rows.first, taps.first});
    pixel += pixels;
    column += pixels;
    if (column < width.output) continue;
    column = 0;
    if (++row < height.output) continue;
    row = 0;
    ++image;
  }
}

Window::Window(const Fields& attrs)
    : spatial_axes_(static_cast<int>(attrs.integers("kernel").size())), ceil_(attrs.flag("ceil")) {
  if (spatial_axes_ != 1 && spatial_axes_ != 2) fail_model("a window has one or two axes, not ", spatial_axes_);
  const auto count = static_cast<size_t>(spatial_axes_);
  const auto kernel = read_list(attrs, "kernel", count, 1, 1);
  const auto strides = read_list(attrs, "strides", count, 1, 1);
  const auto dilations = read_list(attrs, "dilations", count, 1, 1);
  const auto pads = read_list(attrs, "pads", 2 * count, 0, -kMaxExtent);
  const auto output_padding = read_list(attrs, "output_padding", count, 0, 0);
  for (size_t axis = 0; axis < count; ++axis) {
    axes_[2 - count + axis] = {kernel[axis], strides[axis], dilations[axis], pads[axis], pads[count + axis]};
    output_padding_[2 - count + axis] = output_padding[axis];
  }
  if (attrs.has("auto_pad")) {
    auto_pad_ =
        attrs.choice<AutoPad>("auto_pad", {{"same_upper", AutoPad::same_upper}, {"same_lower", AutoPad::same_lower}});
  }
}

Sliding Window::lay_on(const Tensor& x) const {
  if (x.rank() != spatial_axes_ + 2 || x.shape().count(1, x.rank()) > kMaxInputSize || x.size(1) > kMaxInputSize ||
      x.size(spatial_axes_) > kMaxInputSize) {
    fail_operand(0, "a window of ", spatial_axes_, " axes cannot slide over shape ", x.shape());
  }
  Sliding sliding{axes_[0], axes_[1], x.size(0), x.shape().back(), spatial_axes_};
  sliding.height.input = spatial_axes_ == 2 ? x.size(1) : 1;
  sliding.width.input = x.size(spatial_axes_);
  return sliding;
}

Sliding Window::slide(const Tensor& x) const {
  Sliding sliding = lay_on(x);
  for (WindowAxis* axis : {&sliding.height, &sliding.width}) {
    if (axis->input == 0) {
      axis->output = 0;
      continue;
    }
    if (auto_pad_ != AutoPad::none) {
      const int64_t covered = (ceil_div(axis->input, axis->stride) - 1) * axis->stride + axis->span();
      const int64_t total = std::max<int64_t>(covered - axis->input, 0);
      axis->pad_begin = auto_pad_ == AutoPad::same_upper ? total / 2 : total - total / 2;
      axis->pad_end = total - axis->pad_begin;
    }
    const int64_t room = axis->input + axis->pad_begin + axis->pad_end - axis->span() + (ceil_ ? axis->stride - 1 : 0);
    if (room < 0) {
      fail_operand(0, "too short: a window of ", axis->span(), " meets an axis of only ", axis->input);
    }
    axis->output = room / axis->stride + 1;
    if (ceil_ && axis->origin(axis->output - 1) >= axis->input) --axis->output;
  }
  return sliding;
}

Sliding Window::slide_transposed(const Tensor& x) const {
  Sliding sliding = lay_on(x);
  size_t index = 0;
  for (WindowAxis* axis : {&sliding.height, &sliding.width}) {
    const int64_t full = (axis->input - 1) * axis->stride + axis->span() + output_padding_[index++];
    axis->output = axis->input == 0 ? 0 : full - axis->pad_begin - axis->pad_end;
    if (axis->output < 0)
      fail_operand(0, "too short: the padding is wider than the output for an axis of ", axis->input);
  }
  return sliding;
}

}  // namespace brnn
