// Arithmetic on single elements that is defined for every operand: integers wrap, and a NaN is never lost.
#pragma once

#include <cmath>
#include <cstdint>
#include <type_traits>

#include "base/tensor.h"

namespace brnn::scalar {

template <class T>
bool is_nan(T value) {
  if constexpr (std::is_same_v<T, float>) return std::isnan(value);
  return false;
}

// The type in which T's sums and products cannot overflow.
template <class T>
using Wrapping = std::conditional_t<std::is_same_v<T, float>, float, uint64_t>;

inline constexpr auto add = []<class T>(T a, T b) -> T {
  if constexpr (std::is_same_v<T, Bool>) return a || b;
  return static_cast<T>(static_cast<Wrapping<T>>(a) + static_cast<Wrapping<T>>(b));
};
inline constexpr auto multiply = []<class T>(T a, T b) -> T {
  if constexpr (std::is_same_v<T, Bool>) return a && b;
  return static_cast<T>(static_cast<Wrapping<T>>(a) * static_cast<Wrapping<T>>(b));
};
inline constexpr auto max = []<class T>(T a, T b) { return a < b || is_nan(b) ? b : a; };
inline constexpr auto min = []<class T>(T a, T b) { return b < a || is_nan(b) ? b : a; };

inline int64_t negate(int64_t value) { return multiply(value, int64_t{-1}); }
inline uint64_t magnitude(int64_t value) { return static_cast<uint64_t>(value < 0 ? negate(value) : value); }

// How many of start, start + step, ... come before `end`. The step is not 0.
inline uint64_t count_steps(int64_t start, int64_t end, int64_t step) {
  if (step > 0 ? start >= end : start <= end) return 0;
  const uint64_t rise = static_cast<uint64_t>(end) - static_cast<uint64_t>(start);
  const uint64_t distance = step > 0 ? rise : -rise;
  return step == 1 ? distance : (distance - 1) / magnitude(step) + 1;
}

}  // namespace brnn::scalar
