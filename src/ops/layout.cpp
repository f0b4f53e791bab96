// Operators that rearrange a tensor's elements by a rule of strides.
#include <algorithm>

#include "ops/families.h"
#include "ops/operands.h"
#include "ops/pad.h"
#include "ops/scalar_math.h"
#include "ops/strided_copy.h"

namespace brnn {
namespace {

// Output 0 is input 0, read from `start` with these strides.
void output_strided(Call& call, int64_t start, const Shape& shape, const Shape& strides) {
  call.set_output(
      0, strided_read(call.context, call.input(0), start, shape, copy_walk(shape, strides, strides_of(shape))));
}

class Transpose final : public Op {
 public:
  explicit Transpose(NodeSpec& spec) : order_(axis_list(spec.attrs(), "perm")) {
    Shape sorted;
    for (int axis = 0; axis < order_.rank(); ++axis) {
      if (order_[axis] < 0) order_[axis] += order_.rank();
      sorted.push_back(axis);
    }
    if (!std::ranges::is_permutation(order_, sorted)) fail_model("'perm' is not a permutation");
  }

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    if (x.rank() != order_.rank()) fail_operand(0, "expected ", order_.rank(), " axes, got shape ", x.shape());
    const Shape dense = strides_of(x.shape());
    Shape shape;
    Shape strides;
    for (const int64_t axis : order_) {
      shape.push_back(x.size(static_cast<int>(axis)));
      strides.push_back(dense[static_cast<int>(axis)]);
    }
    output_strided(call, 0, shape, strides);
  }

 private:
  Shape order_;
};

class Slice final : public Op {
 public:
  explicit Slice(NodeSpec&) {}

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const Shape starts = axis_list(call, 1);
    const int64_t* ends = entries(call, 2, starts.rank());
    const int64_t* axes = call.optional(3) ? entries(call, 3, starts.rank()) : nullptr;
    const int64_t* steps = call.optional(4) ? entries(call, 4, starts.rank()) : nullptr;
    Shape shape = x.shape();
    Shape strides = strides_of(shape);
    int64_t offset = 0;
    uint32_t sliced = 0;
    for (int entry = 0; entry < starts.rank(); ++entry) {
      const int axis = x.shape().axis(axes ? axes[entry] : entry);
      if (has_bit(sliced, axis)) fail_operand(3, "axis ", axis, " is sliced twice");
      sliced |= 1U << axis;
      const int64_t step = steps ? steps[entry] : 1;
      if (step == 0) fail_operand(4, "a slice's step cannot be 0");
      const int64_t size = x.size(axis);
      if (size == 0) continue;
      const auto place = [&](int64_t index, int64_t least) {
        return std::clamp(index < 0 ? index + size : index, least, step > 0 ? size : size - 1);
      };
      const int64_t start = place(starts[entry], 0);
      shape[axis] = static_cast<int64_t>(scalar::count_steps(start, place(ends[entry], step > 0 ? 0 : -1), step));
      offset += start * strides[axis];
      // A step that is never taken may be too large to multiply.
      if (shape[axis] > 1) strides[axis] *= step;
    }
    output_strided(call, offset, shape, strides);
  }

 private:
  static const int64_t* entries(const Call& call, size_t index, int count) {
    const Tensor& list = call.input(index);
    if (list.count() != count) fail_operand(index, "expected ", count, " values, got ", list.count());
    return list.data<int64_t>();
  }
};

class Expand final : public Op {
 public:
  explicit Expand(NodeSpec&) {}

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const Shape shape = broadcast(x.shape(), axis_list(call, 1));
    shape.checked_count();
    output_strided(call, 0, shape, broadcast_strides(x.shape(), shape.rank()));
  }
};

class Tile final : public Op {
 public:
  explicit Tile(NodeSpec&) {}

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const Shape repeats = axis_list(call, 1);
    if (repeats.rank() != x.rank()) fail_operand(1, "the repeats ", repeats, " do not fit shape ", x.shape());
    Shape shape = x.shape();
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (repeats[axis] < 0 || __builtin_mul_overflow(x.size(axis), repeats[axis], &shape[axis])) {
        fail_operand(1, "shape ", x.shape(), " cannot be repeated ", repeats, " times");
      }
    }
    if (shape.checked_count() == 0) {
      call.set_output(0, x.view(shape));
      return;
    }
    const Shape from = strides_of(x.shape());
    const Shape to = strides_of(shape);
    CopyWalk walk;
    for (int axis = 0; axis < x.rank(); ++axis) {
      walk.add(repeats[axis], {0, x.size(axis) * to[axis]});
      walk.add(x.size(axis), {from[axis], to[axis]});
    }
    call.set_output(0, strided_read(call.context, x, 0, shape, walk));
  }
};

class Concat final : public Op {
 public:
  explicit Concat(NodeSpec& spec) : axis_(spec.attrs().integer("axis")) {}

  void run(Call& call) const override {
    const int axis = call.input(0).shape().axis(axis_);
    const Shape shape = joined_shape(call, axis);
    for (size_t index = 0; index < call.input_count(); ++index) {
      if (call.input(index).size(axis) != shape[axis]) continue;
      call.set_output(0, call.input(index));
      return;
    }
    Tensor& y = call.output(0, call.input(0).dtype(), shape);
    const Around whole(shape, axis);
    int64_t offset = 0;
    for (size_t index = 0; index < call.input_count(); ++index) {
      const Tensor& part = call.input(index);
      const int64_t run = part.size(axis) * whole.inner;
      CopyWalk walk;
      walk.add(whole.outer, {run, whole.length * whole.inner});
      walk.add(run, {1, 1});
      strided_copy(call.context, part, 0, y, offset, walk);
      offset += run;
    }
  }

 private:
  static Shape joined_shape(const Call& call, int axis) {
    const Tensor& first = call.input(0);
    Shape shape = first.shape();
    for (size_t index = 1; index < call.input_count(); ++index) {
      const Tensor& part = call.input(index);
      expect_type(call, index, first.dtype());
      bool fits = part.rank() == shape.rank() && shape[axis] <= kMaxElements;
      for (int other = 0; fits && other < shape.rank(); ++other)
        fits = other == axis || part.size(other) == shape[other];
      if (!fits) fail_input("shapes ", first.shape(), " and ", part.shape(), " cannot be joined along axis ", axis);
      shape[axis] += part.size(axis);
    }
    return shape;
  }

  int64_t axis_;
};

class ReverseSequence final : public Op {
 public:
  explicit ReverseSequence(NodeSpec& spec)
      : time_axis_(spec.attrs().integer("time_axis")), batch_axis_(spec.attrs().integer("batch_axis")) {}

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const int time = x.shape().axis(time_axis_);
    const int batch = x.shape().axis(batch_axis_);
    if (time == batch) fail_input("axis ", time, " cannot be both time and batch");
    const int64_t steps = x.size(time);
    const auto* lengths = checked_lengths(call, 1, x.size(batch), steps);
    Tensor& y = call.output(0, x.dtype(), x.shape());

    const Shape forwards = strides_of(x.shape());
    Shape backwards = forwards;
    backwards[time] = -forwards[time];
    Shape box = x.shape();
    box[batch] = 1;
    for (int64_t row = 0; row < x.size(batch); ++row) {
      call.context.checkpoint();
      const int64_t start = row * forwards[batch];
      const int64_t end = start + lengths[row] * forwards[time];
      box[time] = lengths[row];
      strided_copy(call.context, x, end - forwards[time], y, start, copy_walk(box, backwards, forwards));
      box[time] = steps - lengths[row];
      strided_copy(call.context, x, end, y, end, copy_walk(box, forwards, forwards));
    }
  }

 private:
  int64_t time_axis_;
  int64_t batch_axis_;
};

}  // namespace

std::span<const OpEntry> layout_ops() {
  static constexpr OpEntry kOps[] = {
      {"transpose", 1, make_op<Transpose>},
      {"slice", 1, make_op<Slice>},
      {"expand", 1, make_op<Expand>},
      {"tile", 1, make_op<Tile>},
      {"concat", 1, make_op<Concat>},
      {"pad", 1, make_pad},
      {"reverse_sequence", 1, make_op<ReverseSequence>},
  };
  return kOps;
}

}  // namespace brnn
