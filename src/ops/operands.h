// Checks and conveniences that the operators share.
#pragma once

#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>

#include "ops/op.h"

namespace brnn {

// Calls body.operator()<T>() with the type of these elements.
template <class Body>
void with_type(DType dtype, const Body& body) {
  switch (dtype) {
    case DType::float32:
      return body.template operator()<float>();
    case DType::int64:
      return body.template operator()<int64_t>();
    case DType::boolean:
      return body.template operator()<Bool>();
  }
}

inline void expect_type(const Call& call, size_t index, DType dtype) {
  const DType actual = call.input(index).dtype();
  if (actual != dtype) fail_operand(index, "expected ", dtype, " values, got ", actual);
}

// The integers of an input that has one for each of some axes.
Shape axis_list(const Call& call, size_t index);
// The same from an attribute.
Shape axis_list(const Fields& attrs, std::string_view key);
inline std::optional<Shape> optional_axis_list(const Fields& attrs, std::string_view key) {
  return attrs.has(key) ? std::optional(axis_list(attrs, key)) : std::nullopt;
}

// A bit for each of these axes of a tensor of this rank. Refuses one that is missing or repeated.
uint32_t axis_bits(const Shape& axes, int rank);
constexpr bool has_bit(uint32_t bits, int axis) { return ((bits >> axis) & 1U) != 0; }

// Sets output 0, in the memory of one of these inputs if it has the same type and size and nothing else reads it.
Tensor& output_over(Call& call, std::initializer_list<size_t> candidates, DType dtype, const Shape& shape);

// One of the core's three types, by name.
DType read_dtype(const Fields& attrs, std::string_view key);

// Blames element `entry` of an operand of this shape for being outside a table.
[[noreturn]] void refuse_index(size_t operand, const Shape& shape, int64_t entry, int64_t index, int64_t table_size);

// An input that must hold a length in [0, steps] for each row.
const int64_t* checked_lengths(const Call& call, size_t index, int64_t rows, int64_t steps);

// A tensor seen as `outer` blocks of `length` rows of `inner` elements.
struct Around {
  // The rows are axes [first, last].
  Around(const Shape& shape, int first, int last)
      : outer(shape.count(0, first)),
        length(shape.count(first, last + 1)),
        inner(shape.count(last + 1, shape.rank())) {}
  Around(const Shape& shape, int axis) : Around(shape, axis, axis) {}

  // Where one of the outer * inner lines along the axis starts.
  int64_t start_of(int64_t line) const {
    return inner == 1 ? line * length : line / inner * length * inner + line % inner;
  }

  int64_t outer;
  int64_t length;
  int64_t inner;
};

}  // namespace brnn
