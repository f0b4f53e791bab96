// Sliding windows over images with their channels last.
#pragma once

#include <cstdint>

namespace brnn {

// Neighbouring output pixels whose windows lose the same taps to padding. Steps count floats.
struct WindowRun {
  const float* x;  // the first pixel's first tap inside the image
  int64_t pixel_step;
  int64_t row_step;
  int64_t tap_step;
  int64_t rows;  // of taps inside the image
  int64_t taps;  // in each of those rows
  int64_t pixels;
  int64_t channels;
  float* y;
  int64_t y_step;
};

// Winograd's F(m x m, 3 x 3) turns a tile of (m + 2)^2 input pixels into as many points. One matrix product for each
// point then gives m x m output pixels.
struct WinogradKernels {
  // A null pixel is padding, or an output past the image's edge.
  void (*to_points)(const float* const* pixels, int64_t channels, float* points, int64_t point_step);
  void (*to_pixels)(const float* points, int64_t point_step, const float* bias, int64_t channels, float* const* pixels);
};

// F(4, 3) interpolates at 0, infinity, and plus and minus these. They give a third of the rounding error of 1 and 2.
constexpr float kWinogradNear = 0.625F;
constexpr float kWinogradFar = 1.5F;

struct WindowKernels {
  // w is [row][tap][channel], from the first tap inside the image on. bias may be null.
  void (*depthwise)(const WindowRun& run, const float* w, int64_t w_row_step, const float* bias);
  void (*max_pool)(const WindowRun& run);
  void (*sum_pool)(const WindowRun& run, float factor);
  // Copies each pixel's taps to y, their rows `y_row_step` apart.
  void (*copy_patches)(const WindowRun& run, int64_t y_row_step);
  WinogradKernels winograd2;
  WinogradKernels winograd4;
};

}  // namespace brnn
