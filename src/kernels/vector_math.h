// Exponentials on vectors, to about one part in ten million. NaN stays NaN.
#pragma once

#include "kernels/simd.h"

namespace brnn::BRNN_ISA {

constexpr float kLog2E = 1.44269504089F;

// 2^t as power * (1 + fraction * series), for |t| <= 127. Kept apart, they also give 2^t - 1 with no cancellation.
struct PowerOfTwo {
  Floats power;
  Floats fraction;
  Floats series;

  BRNN_INLINE Floats mantissa() const { return xsimd::fma(fraction, series, Floats(1.0F)); }
  BRNN_INLINE Floats minus_one() const { return xsimd::fma(power * fraction, series, power - 1.0F); }
  BRNN_INLINE Floats plus_one() const { return xsimd::fma(power, mantissa(), Floats(1.0F)); }
};

// The sum with this leaves the nearest integer, plus the exponent's bias, in the low bits.
constexpr float kExponentShifter = 12582912.0F + 127.0F;

BRNN_INLINE PowerOfTwo power_of_two(Floats shifted, Floats fraction) {
  // The minimax fit of (2^f - 1) / f on [-1/2, 1/2]; its relative error is 4e-7.
  Floats series = xsimd::fma(fraction, Floats(1.333353866e-3F), Floats(9.666245595e-3F));
  series = xsimd::fma(fraction, series, Floats(5.550500214e-2F));
  series = xsimd::fma(fraction, series, Floats(2.402235134e-1F));
  series = xsimd::fma(fraction, series, Floats(6.931471435e-1F));
  return {xsimd::bitwise_cast<float>(xsimd::bitwise_cast<int32_t>(shifted) << 23), fraction, series};
}

// 2^(x * factor), for an x that the caller has clamped.
BRNN_INLINE PowerOfTwo scaled_power_of_two(Floats x, float factor) {
  const Floats shifted = xsimd::fma(x, Floats(factor), Floats(kExponentShifter));
  return power_of_two(shifted, xsimd::fms(x, Floats(factor), shifted - kExponentShifter));
}

// 0 below e^-87.6 and infinity above e^88.3, where float32 nearly ends.
BRNN_INLINE Floats exp(Floats x) {
  const Floats bounded = clamp(x, Floats(-88.0F), Floats(88.72F));
  const Floats shifted = xsimd::fma(bounded, Floats(kLog2E), Floats(kExponentShifter));
  const Floats whole = shifted - kExponentShifter;
  // ln 2 in two parts, the first of them exact in any product with `whole`.
  const Floats rest = xsimd::fnma(whole, Floats(-2.12194440e-4F), xsimd::fnma(whole, Floats(0.693359375F), bounded));
  const PowerOfTwo result = power_of_two(shifted, rest * kLog2E);
  return result.power * result.mantissa();
}

BRNN_INLINE Floats sigmoid(Floats x) { return 1.0F / (1.0F + exp(-x)); }

// tanh(x) as a fraction, so that a caller can merge its division with another.
struct Fraction {
  Floats numerator;
  Floats denominator;
};

BRNN_INLINE Fraction tanh_fraction(Floats x) {
  const Floats grown = scaled_power_of_two(clamp(x, Floats(-9.5F), Floats(9.5F)), 2 * kLog2E).minus_one();
  return {grown, grown + 2.0F};
}

BRNN_INLINE Floats tanh(Floats x) {
  const Fraction fraction = tanh_fraction(x);
  return fraction.numerator / fraction.denominator;
}

}  // namespace brnn::BRNN_ISA
