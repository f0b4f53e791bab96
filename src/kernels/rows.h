// Work along one axis of an array, and transposition.
#pragma once

#include <cstdint>

namespace brnn {

// The most lines that lie side by side in one Lines.
constexpr int64_t kMaxAdjacentLines = 128;

// `count` lines of `length` elements. With a `stride` of 1 they are rows, one after another. Otherwise they are
// adjacent columns, whose elements are `stride` apart. A line's result never depends on the other lines.
struct Lines {
  int64_t count;
  int64_t length;
  int64_t stride;
};

enum class FoldFn : uint8_t { sum, max, min, prod };

// A scale or a bias, for rows by place in the row and for columns by line. A step of 0 repeats one value.
struct Coefficients {
  const float* values;
  int64_t step;
};

struct RowKernels {
  // One result for each line. Sums are pairwise, and a NaN wins a max or a min.
  void (*fold)(FoldFn fn, const float* x, float* results, const Lines& lines);
  // In these two, y is laid out as x, and may be x.
  void (*softmax)(const float* x, float* y, const Lines& lines, bool logarithm);
  void (*normalise)(const float* x, float* y, const Lines& lines, float epsilon, Coefficients scale, Coefficients bias);
  // The place of the first element that equals `value` or is NaN; `count` if there is none.
  int64_t (*find)(const float* x, int64_t count, float value);
  // y[row * y_stride + column] = x[column * x_stride + row]
  void (*transpose)(const float* x, int64_t x_stride, float* y, int64_t y_stride, int64_t rows, int64_t columns);
};

}  // namespace brnn
