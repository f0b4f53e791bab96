#include "stream/blend.h"

#include <cmath>

#include "stream/frames.h"

namespace brnn::stream {
namespace {

float log_add(float a, float b) {
  const float high = a < b ? b : a;
  return std::isinf(high) && a == b ? high : high + std::log1p(std::exp(-std::abs(a - b)));
}

}  // namespace

void accumulate(Tensor& sum, const Tensor& earlier, int axis, bool is_logarithm) {
  if (earlier.rank() != sum.rank() || earlier.size(axis) > sum.size(axis) ||
      with_size(earlier.shape(), axis, sum.size(axis)) != sum.shape()) {
    fail_model("windows of shapes ", earlier.shape(), " and ", sum.shape(), " cannot be blended");
  }
  const int64_t run = earlier.shape().count(axis, sum.rank());
  for (int64_t row = 0, rows = run > 0 ? sum.shape().count(0, axis) : 0; row < rows; ++row) {
    const float* from = earlier.data<float>() + row * run;
    float* to = sum.data<float>() + row * sum.shape().count(axis, sum.rank());
    for (int64_t index = 0; index < run; ++index) {
      to[index] = is_logarithm ? log_add(to[index], from[index]) : to[index] + from[index];
    }
  }
}

void average(Tensor& sum, int axis, bool is_logarithm, FunctionRef<int64_t(int64_t frame)> windows) {
  const int64_t width = sum.shape().count(axis + 1, sum.rank());
  for (int64_t frame = 0; frame < sum.size(axis) && width > 0; ++frame) {
    const auto count = static_cast<float>(windows(frame));
    const float logarithm = std::log(count);
    for (int64_t row = 0, rows = sum.shape().count(0, axis); row < rows; ++row) {
      for (float& value :
           std::span(sum.data<float>() + (row * sum.size(axis) + frame) * width, static_cast<size_t>(width))) {
        value = is_logarithm ? value - logarithm : value / count;
      }
    }
  }
}

}  // namespace brnn::stream
