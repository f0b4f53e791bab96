// The geometry that convolution and pooling share. One spatial axis is treated as an image one pixel high.
#pragma once

#include <array>

#include "base/fields.h"
#include "base/function_ref.h"
#include "base/tensor.h"
#include "kernels/windows.h"

namespace brnn {

struct WindowAxis {
  int64_t kernel = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  int64_t pad_begin = 0;
  int64_t pad_end = 0;
  int64_t input = 1;
  int64_t output = 1;

  struct Taps {
    int64_t first;
    int64_t count;
  };

  int64_t span() const { return (kernel - 1) * dilation + 1; }
  // Where an output's first tap falls in the input.
  int64_t origin(int64_t position) const { return position * stride - pad_begin; }
  // The taps of an output that fall in [begin, end).
  Taps taps_within(int64_t position, int64_t begin, int64_t end) const;
};

// Where a run lies, and which of the kernel's taps it has.
struct RunPlace {
  int64_t pixel;  // counted over all images
  int64_t row;
  int64_t column;
  int64_t first_tap_row;
  int64_t first_tap;
};

// A window laid on one input.
struct Sliding {
  WindowAxis height;
  WindowAxis width;
  int64_t images;
  int64_t channels;
  int spatial_axes;

  int64_t taps() const { return height.kernel * width.kernel; }
  int64_t pixels() const { return images * height.output * width.output; }
  Shape output_shape(int64_t output_channels) const;
  // Cuts output pixels [first, first + count) into runs, and leaves each run's y for `visit` to set.
  void for_each_run(const float* x, int64_t first, int64_t count,
                    FunctionRef<void(WindowRun& run, const RunPlace& place)> visit) const;
};

// The window attributes of docs/format.md.
class Window {
 public:
  explicit Window(const Fields& attrs);

  const WindowAxis& height() const { return axes_[0]; }
  const WindowAxis& width() const { return axes_[1]; }
  int64_t taps() const { return height().kernel * width().kernel; }

  // Both refuse an input of another rank, or one too small for the window.
  Sliding slide(const Tensor& x) const;
  Sliding slide_transposed(const Tensor& x) const;

 private:
  enum class AutoPad : uint8_t { none, same_upper, same_lower };

  Sliding lay_on(const Tensor& x) const;

  std::array<WindowAxis, 2> axes_;
  std::array<int64_t, 2> output_padding_{};
  int spatial_axes_;
  AutoPad auto_pad_ = AutoPad::none;
  bool ceil_;
};

}  // namespace brnn
