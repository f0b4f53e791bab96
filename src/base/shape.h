#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>

#include "base/error.h"

namespace brnn {

constexpr int kMaxRank = 8;
// No tensor's non-zero sizes multiply to more, so index arithmetic on tensors cannot overflow.
constexpr int64_t kMaxElements = int64_t{1} << 48;

constexpr int64_t ceil_div(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr int64_t round_up(int64_t value, int64_t multiple) { return ceil_div(value, multiple) * multiple; }

// Up to kMaxRank sizes, strides or axes, held without the heap.
class Shape {
 public:
  Shape() = default;
  Shape(std::initializer_list<int64_t> sizes) : Shape(std::span(sizes.begin(), sizes.size())) {}
  explicit Shape(std::span<const int64_t> sizes) {
    for (const int64_t size : sizes) push_back(size);
  }

  int rank() const { return rank_; }
  int64_t operator[](int axis) const { return sizes_[axis]; }
  int64_t& operator[](int axis) { return sizes_[axis]; }
  int64_t back() const { return sizes_[rank_ - 1]; }
  int64_t& back() { return sizes_[rank_ - 1]; }
  const int64_t* begin() const { return sizes_.data(); }
  const int64_t* end() const { return sizes_.data() + rank_; }

  void push_back(int64_t size) {
    if (rank_ == kMaxRank) fail_input("a tensor has more than ", kMaxRank, " axes");
    sizes_[rank_++] = size;
  }

  // The product of the sizes of axes [first, last).
  int64_t count(int first, int last) const {
    int64_t product = 1;
    for (int axis = first; axis < last; ++axis) product *= sizes_[axis];
    return product;
  }
  int64_t count() const { return count(0, rank_); }
  // As count(), for a shape that no tensor has yet: refuses negative sizes and products past kMaxElements.
  int64_t checked_count() const;

  // Resolves a negative axis, and refuses one that this shape lacks.
  int axis(int64_t axis) const;

  bool operator==(const Shape& other) const { return std::equal(begin(), end(), other.begin(), other.end()); }

 private:
  std::array<int64_t, kMaxRank> sizes_{};
  int rank_ = 0;
};

std::string to_text(const Shape& shape);

// NumPy's rule.
Shape broadcast(const Shape& a, const Shape& b);

}  // namespace brnn
