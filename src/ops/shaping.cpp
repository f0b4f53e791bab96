// Operators that move no data: they make shapes and ranges, or see a tensor under another shape.
#include <algorithm>
#include <cmath>
#include <optional>

#include "ops/families.h"
#include "ops/operands.h"
#include "ops/scalar_math.h"

namespace brnn {
namespace {

class ShapeOf final : public Op {
 public:
  explicit ShapeOf(NodeSpec& spec)
      : start_(spec.attrs().integer("start", 0)), end_(spec.attrs().integer("end", kMaxRank)) {}

  void run(Call& call) const override {
    const Shape& shape = call.input(0).shape();
    const int64_t rank = shape.rank();
    const auto place = [rank](int64_t axis) { return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank); };
    const int64_t count = std::max<int64_t>(place(end_) - place(start_), 0);
    std::copy_n(shape.begin() + place(start_), count, call.output(0, DType::int64, {count}).data<int64_t>());
  }

 private:
  int64_t start_;
  int64_t end_;
};

class Reshape final : public Op {
 public:
  explicit Reshape(NodeSpec& spec) : allows_zero_(spec.attrs().flag("allow_zero")) {}

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const Shape wanted = axis_list(call, 1);
    const auto refuse = [&] { fail_operand(0, "shape ", x.shape(), " cannot be reshaped to ", wanted); };
    // Copied axes cancel before -1 is worked out, so that an empty batch keeps the sizes that a full one has.
    Shape shape = wanted;
    Shape given = wanted;
    Shape remaining = x.shape();
    int inferred = -1;
    for (int axis = 0; axis < wanted.rank(); ++axis) {
      if (wanted[axis] == 0 && !allows_zero_) {
        if (axis >= x.rank()) refuse();
        shape[axis] = x.size(axis);
        given[axis] = remaining[axis] = 1;
      } else if (wanted[axis] == -1 && inferred < 0) {
        inferred = axis;
        given[axis] = 1;
      } else if (wanted[axis] < 0) {
        refuse();
      }
    }
    if (inferred >= 0) shape[inferred] = infer(remaining, given);
    if (shape.checked_count() != x.count()) refuse();
    call.set_output(0, x.view(shape));
  }

 private:
  // Empty axes on both sides cancel as copied ones do.
  static int64_t infer(const Shape& remaining, const Shape& given) {
    const int64_t known = given.checked_count();
    if (known != 0) return remaining.count() / known;
    const auto nonzero_product = [](const Shape& shape) {
      int64_t product = 1;
      for (const int64_t size : shape) product *= std::max<int64_t>(size, 1);
      return product;
    };
    return nonzero_product(remaining) / nonzero_product(given);
  }

  bool allows_zero_;
};

class Squeeze final : public Op {
 public:
  explicit Squeeze(NodeSpec& spec) : axes_(optional_axis_list(spec.attrs(), "axes")) {}

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const uint32_t named = axes_ ? axis_bits(*axes_, x.rank()) : 0;
    Shape shape;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (!(axes_ ? has_bit(named, axis) : x.size(axis) == 1)) {
        shape.push_back(x.size(axis));
      } else if (x.size(axis) != 1) {
        fail_operand(0, "axis ", axis, " of shape ", x.shape(), " must have size 1");
      }
    }
    call.set_output(0, x.view(shape));
  }

 private:
  std::optional<Shape> axes_;
};

class Unsqueeze final : public Op {
 public:
  explicit Unsqueeze(NodeSpec& spec) : axes_(axis_list(spec.attrs(), "axes")) {}

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const int rank = x.rank() + axes_.rank();
    const uint32_t added = axis_bits(axes_, rank);
    Shape shape;
    for (int axis = 0, next = 0; axis < rank; ++axis) shape.push_back(has_bit(added, axis) ? 1 : x.size(next++));
    call.set_output(0, x.view(shape));
  }

 private:
  Shape axes_;
};

class Range final : public Op {
 public:
  explicit Range(NodeSpec&) {}

  void run(Call& call) const override {
    call.input(0).dtype() == DType::float32 ? fill<float>(call) : fill<int64_t>(call);
  }

 private:
  static double count(int64_t start, int64_t limit, int64_t delta) {
    return static_cast<double>(scalar::count_steps(start, limit, delta));
  }
  static double count(float start, float limit, float delta) {
    return std::max(std::ceil(static_cast<double>(limit - start) / static_cast<double>(delta)), 0.0);
  }

  template <class T>
  static void fill(Call& call) {
    const T start = call.input(0).scalar<T>();
    const T limit = call.input(1).scalar<T>();
    const T delta = call.input(2).scalar<T>();
    if (delta == 0) fail_operand(2, "a range's step cannot be 0");
    const double steps = count(start, limit, delta);
    if (!(steps <= static_cast<double>(kMaxElements))) {
      fail_input("the range from ", start, " to ", limit, " in steps of ", delta, " is too long");
    }
    const auto size = static_cast<int64_t>(steps);
    T* values = call.output(0, kDTypeOf<T>, {size}).template data<T>();
    for (int64_t index = 0; index < size; ++index) {
      values[index] = scalar::add(start, scalar::multiply(static_cast<T>(index), delta));
    }
  }
};

}  // namespace

std::span<const OpEntry> shaping_ops() {
  static constexpr OpEntry kOps[] = {
      {"shape", 1, make_op<ShapeOf>},       {"reshape", 1, make_op<Reshape>}, {"squeeze", 1, make_op<Squeeze>},
      {"unsqueeze", 1, make_op<Unsqueeze>}, {"range", 1, make_op<Range>},
  };
  return kOps;
}

}  // namespace brnn
