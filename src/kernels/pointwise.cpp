#include "kernels/pointwise.h"

#include <cmath>

#include "kernels/simd.h"
#include "kernels/vector_math.h"

namespace brnn::BRNN_ISA {
namespace {

template <class Function>
BRNN_INLINE void map_vectors(const float* x, float* y, int64_t count, const Function& function) {
  int64_t done = 0;
#pragma GCC unroll 2
  for (; done + kLanes <= count; done += kLanes) store(y + done, function(load(x + done)));
  if (done < count) store_part(y + done, function(load_part(x + done, count - done)), count - done);
}

BRNN_INLINE Floats relu(Floats x) { return xsimd::max(x, Floats(0.0F)); }
BRNN_INLINE Floats leaky_relu(Floats x, Floats slope) { return xsimd::select(x < 0.0F, x * slope, x); }

BRNN_INLINE Floats hard_sigmoid(Floats x, Floats slope, Floats offset) {
  return clamp(xsimd::fma(x, slope, offset), Floats(0.0F), Floats(1.0F));
}

BRNN_INLINE Floats elu(Floats x, Floats alpha) {
  const Floats decayed = scaled_power_of_two(clamp(x, Floats(-80.0F), Floats(0.0F)), kLog2E).minus_one();
  return xsimd::select(x > 0.0F, x, alpha * decayed);
}

// Finite right up to the largest float32, which exp() stops just short of.
BRNN_INLINE Floats full_range_exp(Floats x) {
  const auto is_large = x > 88.0F;
  return exp(xsimd::select(is_large, x - 1.0F, x)) * xsimd::select(is_large, Floats(2.718281828F), Floats(1.0F));
}

// xsimd's functions of these names do not keep a NaN on every architecture.
BRNN_INLINE Floats keep_nan(Floats x, Floats result) { return xsimd::select(xsimd::isnan(x), x, result); }
BRNN_INLINE Floats erf(Floats x) { return keep_nan(x, xsimd::erf(clamp(x, Floats(-4.0F), Floats(4.0F)))); }
BRNN_INLINE Floats softplus(Floats x) { return relu(x) + xsimd::log1p(exp(-xsimd::abs(x))); }

void unary(const Activation& activation, const float* x, float* y, int64_t count) {
  const Floats alpha(activation.alpha);
  const Floats beta(activation.beta);
#define BRNN_MAP(expression) map_vectors(x, y, count, [&](Floats v) BRNN_INLINE_LAMBDA { return expression; })
  switch (activation.fn) {
    case UnaryFn::identity:
      if (x != y) BRNN_MAP(v);
      return;
    case UnaryFn::relu:
      return BRNN_MAP(relu(v));
    case UnaryFn::leaky_relu:
      return BRNN_MAP(leaky_relu(v, alpha));
    case UnaryFn::thresholded_relu:
      return BRNN_MAP(xsimd::select(v <= alpha, Floats(0.0F), v));
    case UnaryFn::elu:
      return BRNN_MAP(elu(v, alpha));
    case UnaryFn::sigmoid:
      return BRNN_MAP(sigmoid(v));
    case UnaryFn::hard_sigmoid:
      return BRNN_MAP(hard_sigmoid(v, alpha, beta));
    case UnaryFn::hard_swish:
      return BRNN_MAP(v * hard_sigmoid(v, Floats(1.0F / 6), Floats(0.5F)));
    case UnaryFn::swish:
      return BRNN_MAP(v / (1.0F + exp(-v)));
    case UnaryFn::tanh:
      return BRNN_MAP(tanh(v));
    case UnaryFn::scaled_tanh:
      return BRNN_MAP(alpha * tanh(beta * v));
    case UnaryFn::softplus:
      return BRNN_MAP(softplus(v));
    case UnaryFn::softsign:
      return BRNN_MAP(v / (1.0F + xsimd::abs(v)));
    case UnaryFn::gelu:
      return BRNN_MAP(v * xsimd::fma(erf(v * 0.707106781F), Floats(0.5F), Floats(0.5F)));
    case UnaryFn::erf:
      return BRNN_MAP(erf(v));
    case UnaryFn::affine:
      return BRNN_MAP(xsimd::fma(v, alpha, beta));
    case UnaryFn::clip:
      return BRNN_MAP(clamp(v, alpha, beta));
    case UnaryFn::exp:
      return BRNN_MAP(full_range_exp(v));
    case UnaryFn::log:
      return BRNN_MAP(keep_nan(v, xsimd::log(v)));
    case UnaryFn::sqrt:
      return BRNN_MAP(xsimd::sqrt(v));
    case UnaryFn::square:
      return BRNN_MAP(v * v);
    case UnaryFn::cube:
      return BRNN_MAP(v * v * v);
    case UnaryFn::atan:
      return BRNN_MAP(keep_nan(v, xsimd::atan(v)));
    case UnaryFn::reciprocal:
      return BRNN_MAP(1.0F / v);
    case UnaryFn::floor:
      return BRNN_MAP(xsimd::floor(v));
    case UnaryFn::ceil:
      return BRNN_MAP(xsimd::ceil(v));
    case UnaryFn::round:
      return BRNN_MAP(xsimd::nearbyint(v));
    case UnaryFn::abs:
      return BRNN_MAP(xsimd::abs(v));
    case UnaryFn::neg:
      return BRNN_MAP(-v);
    case UnaryFn::sign:
      return BRNN_MAP(xsimd::select(v > 0.0F, Floats(1.0F), xsimd::select(v < 0.0F, Floats(-1.0F), v)));
    // xsimd picks its range reduction by the largest lane, so that a result would depend on its neighbours.
    case UnaryFn::sin:
      for (int64_t index = 0; index < count; ++index) y[index] = sinf(x[index]);
      return;
    case UnaryFn::cos:
      for (int64_t index = 0; index < count; ++index) y[index] = cosf(x[index]);
      return;
  }
#undef BRNN_MAP
}

template <bool Repeats>
BRNN_INLINE Floats read(const float* row, Floats first, int64_t column, int64_t count) {
  return Repeats ? first : load_up_to(row + column, count);
}

template <bool RepeatsA, bool RepeatsB, class Function>
void combine_rows(Plane a, Plane b, float* y, int64_t rows, int64_t columns, const Function& function) {
  for (int64_t row = 0; row < rows; ++row, y += columns) {
    const float* row_a = a.data + row * a.row_stride;
    const float* row_b = b.data + row * b.row_stride;
    const Floats first_a(*row_a);
    const Floats first_b(*row_b);
    const auto result = [&](int64_t column, int64_t count) BRNN_INLINE_LAMBDA {
      return function(read<RepeatsA>(row_a, first_a, column, count), read<RepeatsB>(row_b, first_b, column, count));
    };
    int64_t done = 0;
#pragma GCC unroll 2
    for (; done + kLanes <= columns; done += kLanes) store(y + done, result(done, kLanes));
    if (done < columns) store_part(y + done, result(done, columns - done), columns - done);
  }
}

template <class Function>
BRNN_INLINE void combine(const Plane& a, const Plane& b, float* y, int64_t rows, int64_t columns,
                         const Function& function) {
  if (a.column_stride == 0 && columns > 1) return combine_rows<true, false>(a, b, y, rows, columns, function);
  if (b.column_stride == 0) return combine_rows<false, true>(a, b, y, rows, columns, function);
  combine_rows<false, false>(a, b, y, rows, columns, function);
}

void binary_rows(BinaryFn fn, const Plane& a, const Plane& b, float* y, int64_t rows, int64_t columns) {
#define BRNN_COMBINE(expression) \
  combine(a, b, y, rows, columns, [](Floats u, Floats v) BRNN_INLINE_LAMBDA { return expression; })
  switch (fn) {
    case BinaryFn::add:
      return BRNN_COMBINE(u + v);
    case BinaryFn::sub:
      return BRNN_COMBINE(u - v);
    case BinaryFn::mul:
      return BRNN_COMBINE(u * v);
    case BinaryFn::div:
      return BRNN_COMBINE(u / v);
    case BinaryFn::min:
      return BRNN_COMBINE(keep_nan(v, xsimd::min(u, v)));
    case BinaryFn::max:
      return BRNN_COMBINE(keep_nan(v, xsimd::max(u, v)));
    default:
      return BRNN_COMBINE(leaky_relu(u, v));
  }
#undef BRNN_COMBINE
}

// Rows this short, unless they are whole vectors, are joined into longer ones.
constexpr int64_t kShortRow = 3 * kLanes;
constexpr int64_t kJoinedRows = 64;
constexpr int64_t kLeastJoinedRows = 16;

// Some short rows of an operand, laid end to end.
class JoinedRows {
 public:
  JoinedRows(const Plane& plane, int64_t columns) : plane_(plane), columns_(columns) {}

  Plane take(int64_t first, int64_t rows) {
    const float* from = plane_.data + first * plane_.row_stride;
    if (plane_.column_stride == 1 && plane_.row_stride == columns_) return {from, 0, 1};
    if (first > 0 && plane_.row_stride == 0) return {joined_, 0, 1};
    for (int64_t row = 0; row < rows; ++row, from += plane_.row_stride) {
      // The next row overwrites what this one stores past its end.
      for (int64_t done = 0; done < columns_; done += kLanes) {
        store(joined_ + row * columns_ + done,
              plane_.column_stride == 0 ? Floats(*from) : load_up_to(from + done, columns_ - done));
      }
    }
    return {joined_, 0, 1};
  }

 private:
  Plane plane_;
  int64_t columns_;
  alignas(64) float joined_[kJoinedRows * kShortRow];
};

void binary(BinaryFn fn, const Plane& a, const Plane& b, float* y, int64_t rows, int64_t columns) {
  if (columns >= kShortRow || columns % kLanes == 0 || rows < kLeastJoinedRows) {
    return binary_rows(fn, a, b, y, rows, columns);
  }
  JoinedRows joined_a(a, columns);
  JoinedRows joined_b(b, columns);
  for (int64_t first = 0; first < rows; first += kJoinedRows) {
    const int64_t count = smaller(kJoinedRows, rows - first);
    binary_rows(fn, joined_a.take(first, count), joined_b.take(first, count), y + first * columns, 1, count * columns);
  }
}

}  // namespace

extern const PointwiseKernels kPointwise = {.unary = unary, .binary = binary};

}  // namespace brnn::BRNN_ISA
