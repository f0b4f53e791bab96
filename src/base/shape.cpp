#include "base/shape.h"

namespace brnn {

int64_t Shape::checked_count() const {
  int64_t product = 1;
  bool empty = false;
  for (const int64_t size : *this) {
    if (size < 0) fail_input("shape ", *this, " has a negative size");
    empty |= size == 0;
    if (__builtin_mul_overflow(product, std::max<int64_t>(size, 1), &product) || product > kMaxElements) {
      fail_input("shape ", *this, " is too large");
    }
  }
  return empty ? 0 : product;
}

int Shape::axis(int64_t axis) const {
  if (axis < -rank_ || axis >= rank_) fail_input("shape ", *this, " has no axis ", axis);
  return static_cast<int>(axis < 0 ? axis + rank_ : axis);
}

std::string to_text(const Shape& shape) {
  std::string sizes;
  for (const int64_t size : shape) sizes += text(sizes.empty() ? "" : ", ", size);
  return text("[", sizes, "]");
}

Shape broadcast(const Shape& a, const Shape& b) {
  const Shape& shorter = a.rank() < b.rank() ? a : b;
  Shape result = a.rank() < b.rank() ? b : a;
  for (int axis = 0; axis < shorter.rank(); ++axis) {
    int64_t& size = result[result.rank() - shorter.rank() + axis];
    if (size == 1) {
      size = shorter[axis];
    } else if (shorter[axis] != 1 && shorter[axis] != size) {
      fail_input("shapes ", a, " and ", b, " do not broadcast");
    }
  }
  return result;
}

}  // namespace brnn
