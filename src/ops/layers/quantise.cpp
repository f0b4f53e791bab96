#include "ops/layers/quantise.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/matrix.h"

namespace brnn {
namespace {

// x86 adds the products of two neighbouring bytes in 16 bits, and inputs reach 255.
constexpr int kMaxPairSum = 128;
// kInt16Norm, and what rounding can add to it.
constexpr int64_t kMaxRoundedNorm = 46160;

template <class T>
float round_row(const float* row, int64_t count, double exact_scale, T* values) {
  const auto scale = std::max(static_cast<float>(exact_scale), std::numeric_limits<float>::min());
  if (!std::isfinite(scale)) {
    std::fill_n(values, count, T{0});
    return std::numeric_limits<float>::quiet_NaN();
  }
  for (int64_t at = 0; at < count; ++at) {
    const float scaled = row[at] / scale;
    values[at] = static_cast<T>(scaled + std::copysign(0.5F, scaled));
  }
  return scale;
}

}  // namespace

float quantise_row(const float* row, int64_t count, Precision precision, std::byte* values) {
  double peak = 0;
  double pair_peak = 0;
  double squares = 0;
  for (int64_t at = 0; at < count; at += 2) {
    const double first = row[at];
    const double second = at + 1 < count ? row[at + 1] : 0;
    peak = std::max(peak, std::max(std::abs(first), std::abs(second)));
    pair_peak = std::max(pair_peak, std::abs(first + second));
    squares += first * first + second * second;
  }
  if (!std::isfinite(squares)) peak = std::numeric_limits<double>::infinity();
  if (precision == Precision::int16) {
    return round_row(row, count, std::max(peak / 32767, std::sqrt(squares) / kInt16Norm),
                     reinterpret_cast<int16_t*>(values));
  }
  // Rounding adds at most 1 to a pair's sum.
  return round_row(row, count, std::max(peak, pair_peak) / (kMaxPairSum - 1), reinterpret_cast<int8_t*>(values));
}

bool is_within_bounds(const std::byte* values, int64_t count, Precision precision) {
  if (precision == Precision::int16) {
    const auto* row = reinterpret_cast<const int16_t*>(values);
    int64_t squares = 0;
    for (int64_t at = 0; at < count; ++at) squares += int64_t{row[at]} * row[at];
    return squares <= kMaxRoundedNorm * kMaxRoundedNorm;
  }
  const auto* row = reinterpret_cast<const int8_t*>(values);
  int pair_peak = 0;
  for (int64_t at = 0; at + 1 < count; at += 2) pair_peak = std::max(pair_peak, std::abs(row[at] + row[at + 1]));
  return pair_peak <= kMaxPairSum;
}

}  // namespace brnn
