// Input rows, put in the form that the matrix kernels read. Each row has a scale of its own; a row with a NaN or an
// infinity gets a NaN scale, which then shows in all its products.
#pragma once

#include "kernels/integer_ops.h"
#include "kernels/matrix.h"

namespace brnn::BRNN_ISA {

// Keeps a scale's reciprocal finite.
constexpr float kLeastScale = 1e-37F;

template <class Visit>
BRNN_INLINE void for_each_vector(const float* row, int64_t count, const Visit& visit) {
  int64_t at = 0;
  for (; at + kLanes <= count; at += kLanes) visit(at, load(row + at));
  if (at < count) visit(at, load_part(row + at, count - at));
}

BRNN_INLINE float greater(float a, float b) { return a > b ? a : b; }

inline RowScale stage_float(const float* row, int64_t count, std::byte* staged) {
  for_each_vector(row, count, [&](int64_t at, Floats x) { store(reinterpret_cast<float*>(staged) + at, x); });
  return {1, 0};
}

inline RowScale stage_int16(const float* row, int64_t count, std::byte* staged) {
  Floats peaks(0.0F);
  Floats squares(0.0F);
  for_each_vector(row, count, [&](int64_t, Floats x) {
    peaks = xsimd::max(peaks, xsimd::abs(x));
    squares = xsimd::fma(x, x, squares);
  });
  const float peak = greater(xsimd::reduce_max(peaks), kLeastScale);
  float unit = 1;
  if (peak < 1e-12F || peak > 1e12F) [[unlikely]] {
    // The squares have left float32's range.
    unit = peak < 1 ? 1e-24F : 1e24F;
    squares = Floats(0.0F);
    for_each_vector(row, count, [&](int64_t, Floats x) { squares += (x / unit) * (x / unit); });
  }
  const float by_norm = __builtin_sqrtf(xsimd::reduce_add(squares)) * (unit / kInt16Norm);
  const float scale = greater(greater(peak * (1.0F / 32767), kLeastScale), by_norm);
  const Floats inverse(1 / scale);
  for_each_vector(row, count,
                  [&](int64_t at, Floats x) { store_int16(staged + 2 * at, xsimd::nearbyint_as_int(x * inverse)); });
  return {scale + 0 * scale, 0};
}

// The row's range, with 0 in it and exact, is spread over all 256 values.
inline RowScale stage_int8(const float* row, int64_t count, std::byte* staged) {
  Floats lows(0.0F);
  Floats highs(0.0F);
  Floats poison(0.0F);
  for_each_vector(row, count, [&](int64_t, Floats x) {
    lows = xsimd::min(lows, x);
    highs = xsimd::max(highs, x);
    poison |= x - x;  // NOLINT(misc-redundant-expression): NaN unless x is finite
  });
  const float low = xsimd::reduce_min(lows);
  const float scale = greater(xsimd::reduce_max(highs) * (1.0F / 255) - low * (1.0F / 255), kLeastScale);
  const Floats inverse(1 / scale);
  constexpr float kRounder = 12582912;  // adding it leaves no fraction
  const Floats zero = xsimd::fnma(Floats(low), inverse, Floats(kRounder - 128)) - kRounder;
  for_each_vector(row, count, [&](int64_t at, Floats x) {
    store_int8(staged + at, xsimd::nearbyint_as_int(xsimd::fma(x, inverse, zero)));
  });
  return {xsimd::any(xsimd::isnan(poison)) ? __builtin_nanf("") : scale, zero.get(0) + kInt8Offset};
}

}  // namespace brnn::BRNN_ISA
