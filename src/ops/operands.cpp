#include "ops/operands.h"

#include <vector>

namespace brnn {

Shape axis_list(const Call& call, size_t index) {
  expect_type(call, index, DType::int64);
  const Tensor& list = call.input(index);
  if (list.count() > kMaxRank) fail_operand(index, "got a list for ", list.count(), " axes; the most is ", kMaxRank);
  return Shape(list.values<int64_t>());
}

Shape axis_list(const Fields& attrs, std::string_view key) {
  const std::vector<int64_t> axes = attrs.integers(key);
  if (axes.size() > kMaxRank) fail_model("'", key, "' has ", axes.size(), " axes; the most is ", kMaxRank);
  return Shape(axes);
}

uint32_t axis_bits(const Shape& axes, int rank) {
  uint32_t bits = 0;
  for (const int64_t given : axes) {
    if (given < -rank || given >= rank) fail_input("a tensor of ", rank, " axes has no axis ", given);
    const auto axis = static_cast<int>(given < 0 ? given + rank : given);
    if (has_bit(bits, axis)) fail_input("axis ", axis, " is named twice in ", axes);
    bits |= 1U << axis;
  }
  return bits;
}

Tensor& output_over(Call& call, std::initializer_list<size_t> candidates, DType dtype, const Shape& shape) {
  for (const size_t index : candidates) {
    const Tensor& input = call.input(index);
    if (call.may_overwrite(index) && input.dtype() == dtype && input.count() == shape.checked_count()) {
      return call.set_output(0, input.view(shape));
    }
  }
  return call.output(0, dtype, shape);
}

DType read_dtype(const Fields& attrs, std::string_view key) {
  return attrs.choice<DType>(key, {{"float32", DType::float32}, {"int64", DType::int64}, {"bool", DType::boolean}});
}

void refuse_index(size_t operand, const Shape& shape, int64_t entry, int64_t index, int64_t table_size) {
  Shape position = shape;
  for (int axis = shape.rank(); axis-- > 0; entry /= shape[axis]) position[axis] = entry % shape[axis];
  const std::string place = shape.rank() == 0 ? "" : text(" in row ", position[0], ", at ", position, ",");
  fail_operand(operand, "the index ", index, place, " is outside a table of ", table_size);
}

const int64_t* checked_lengths(const Call& call, size_t index, int64_t rows, int64_t steps) {
  expect_type(call, index, DType::int64);
  const Tensor& tensor = call.input(index);
  if (tensor.count() != rows)
    fail_operand(index, "expected a length for each of ", rows, " rows, got ", tensor.count());
  const auto* lengths = tensor.data<int64_t>();
  for (int64_t row = 0; row < rows; ++row) {
    if (lengths[row] < 0 || lengths[row] > steps) {
      fail_operand(index, "row ", row, " has the length ", lengths[row], ", outside [0, ", steps, "]");
    }
  }
  return lengths;
}

}  // namespace brnn
