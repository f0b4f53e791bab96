#include "ops/pad.h"

#include <algorithm>

#include "ops/operands.h"
#include "ops/strided_copy.h"

namespace brnn {
namespace {

enum class Mode : uint8_t { constant, reflect, edge, wrap };

// Where x goes in y. A negative pad crops x first.
struct Placement {
  Placement(const Shape& x, std::span<const int64_t> pads) : shape(x), kept(x), cropped(x), before(x) {
    if (std::ssize(pads) != 2 * int64_t{x.rank()}) fail_operand(1, "got ", pads.size(), " pads for shape ", x);
    for (int axis = 0; axis < x.rank(); ++axis) {
      const int64_t front = pads.data()[axis];
      const int64_t back = pads.data()[axis + x.rank()];
      if (std::min(front, back) < -kMaxElements || std::max(front, back) > kMaxElements || x[axis] + front + back < 0) {
        fail_input("axis ", axis, " of shape ", x, " cannot be padded by ", front, " and ", back);
      }
      shape[axis] += front + back;
      cropped[axis] = std::clamp<int64_t>(-front, 0, x[axis]);
      kept[axis] = std::max<int64_t>(x[axis] - cropped[axis] + std::min<int64_t>(back, 0), 0);
      before[axis] = std::clamp<int64_t>(front, 0, shape[axis]);
    }
  }

  Shape shape;
  Shape kept;
  Shape cropped;
  Shape before;
};

int64_t offset_of(const Shape& position, const Shape& strides) {
  int64_t offset = 0;
  for (int axis = 0; axis < position.rank(); ++axis) offset += position[axis] * strides[axis];
  return offset;
}

// Grows the part of y that is written, one side of one axis at a time.
class Canvas {
 public:
  Canvas(Context& context, Tensor& y, const Placement& placement)
      : context_(context), y_(y), strides_(strides_of(y.shape())), corner_(placement.before), box_(placement.kept) {}

  void extend(int axis, Mode mode, const Tensor& value) {
    const int64_t kept = box_[axis];
    const int64_t first = corner_[axis];
    extend_side(axis, mode, value, first, -1, first);
    extend_side(axis, mode, value, first + kept - 1, 1, y_.size(axis) - first - kept);
    corner_[axis] = 0;
    box_[axis] = y_.size(axis);
  }

 private:
  // Writes `count` slabs beyond the one at `edge`, in the direction `outwards`.
  void extend_side(int axis, Mode mode, const Tensor& value, int64_t edge, int64_t outwards, int64_t count) {
    if (mode == Mode::reflect && box_[axis] == 1) mode = Mode::edge;
    // Mirrors and repeats are copied from what is written, which doubles each time.
    for (int64_t written = box_[axis]; count > 0;) {
      const int64_t reach = mode == Mode::reflect ? written - 1 : mode == Mode::wrap ? written : count;
      const int64_t slabs = std::min(count, reach);
      const int64_t target = outwards > 0 ? edge + 1 : edge - slabs;
      Shape box = box_;
      box[axis] = slabs;
      if (mode == Mode::constant) {
        strided_copy(context_, value, 0, y_, start(axis, target),
                     copy_walk(box, broadcast_strides({}, box.rank()), strides_));
      } else {
        Shape strides = strides_;
        strides[axis] *= mode == Mode::reflect ? -1 : mode == Mode::wrap ? 1 : 0;
        const int64_t source = mode == Mode::reflect ? 2 * edge - target
                               : mode == Mode::wrap  ? target - outwards * written
                                                     : edge;
        strided_copy(context_, y_, start(axis, source), y_, start(axis, target), copy_walk(box, strides, strides_));
      }
      written += slabs;
      edge += outwards * slabs;
      count -= slabs;
    }
  }

  int64_t start(int axis, int64_t slab) const {
    return offset_of(corner_, strides_) + (slab - corner_[axis]) * strides_[axis];
  }

  Context& context_;
  Tensor& y_;
  Shape strides_;
  Shape corner_;
  Shape box_;
};

class Pad final : public Op {
 public:
  explicit Pad(NodeSpec& spec)
      : mode_(spec.attrs().choice<Mode>(
            "mode",
            {{"constant", Mode::constant}, {"reflect", Mode::reflect}, {"edge", Mode::edge}, {"wrap", Mode::wrap}})) {}

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const Placement placement(x.shape(), call.input(1).values<int64_t>());
    const Tensor value = fill_value(call);
    if (placement.shape.checked_count() == 0 || (placement.shape == x.shape() && placement.kept == x.shape())) {
      call.set_output(0, x.view(placement.shape));
      return;
    }
    if (mode_ != Mode::constant && placement.kept.count() == 0) {
      fail_operand(0, "shape ", x.shape(), " has no values to pad with");
    }
    Tensor& y = call.output(0, x.dtype(), placement.shape);
    const Shape from = strides_of(x.shape());
    const Shape to = strides_of(y.shape());
    strided_copy(call.context, x, offset_of(placement.cropped, from), y, offset_of(placement.before, to),
                 copy_walk(placement.kept, from, to));
    Canvas canvas(call.context, y, placement);
    for (int axis = y.rank(); axis-- > 0;) canvas.extend(axis, mode_, value);
  }

 private:
  static Tensor fill_value(const Call& call) {
    static constexpr int64_t kZeroInteger = 0;
    static constexpr float kZeroFloat = 0;
    const DType dtype = call.input(0).dtype();
    const Tensor* value = call.optional(2);
    if (!value)
      return dtype == DType::float32 ? Tensor::borrow(dtype, {}, &kZeroFloat)
                                     : Tensor::borrow(dtype, {}, &kZeroInteger);
    expect_type(call, 2, dtype);
    if (value->count() != 1) fail_operand(2, "expected one value, got shape ", value->shape());
    return *value;
  }

  Mode mode_;
};

}  // namespace

std::unique_ptr<const Op> make_pad(NodeSpec& spec) { return make_op<Pad>(spec); }

}  // namespace brnn
