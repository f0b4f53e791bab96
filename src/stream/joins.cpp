#include "stream/joins.h"

#include <algorithm>
#include <array>

#include "stream/frames.h"

namespace brnn::stream {
namespace {

// The inputs of a recurrent node (docs/format.md).
enum Input : uint8_t { kX, kW, kR, kBias, kLengths, kH0, kC0, kExtra, kMask, kSaveStep, kKeep, kY0, kInputCount };
constexpr size_t kOutputCount = 3;
constexpr std::array kStates{kH0, kC0, kY0};
constexpr std::array kShared{kW, kR, kBias, kExtra, kSaveStep, kKeep};

// With this many rows, a matrix product no longer waits for its weights.
constexpr int64_t kAmpleRows = 24;

bool is_same(const Tensor* a, const Tensor* b) { return a == b || (a && b && has_same_values(*a, *b)); }

// A call of the joined rows. Its inputs and outputs have a slot each.
class JointCall {
 public:
  explicit JointCall(const Call& model) : context_(model.context), output_count_(model.output_count()) {
    for (size_t index = 0; index < kInputCount; ++index) operands_[index].constant = model.optional(index);
    for (size_t index = 0; index < kOutputCount; ++index) {
      outputs_[index] = model.wants(index) ? static_cast<int32_t>(kInputCount + index) : Operand::kNoSlot;
    }
  }

  void set(size_t index, Tensor tensor) {
    slots_[index] = std::move(tensor);
    operands_[index] = {nullptr, static_cast<int32_t>(index)};
  }
  void run(const Op& op) {
    Call call(context_, slots_.data(), operands_, std::span(outputs_).first(std::min(output_count_, kOutputCount)));
    op.run(call);
  }
  const Tensor& output(size_t index) const { return slots_[kInputCount + index]; }

 private:
  Context& context_;
  size_t output_count_;
  std::array<Tensor, kInputCount + kOutputCount> slots_;
  std::array<Operand, kInputCount> operands_;
  std::array<int32_t, kOutputCount> outputs_{};
};

}  // namespace

Join::Join(const Fields& node) {
  const std::string& op = node.string("op");
  if (op == "dense") kind_ = Kind::dense;
  if (op == "conv") kind_ = Kind::conv;
  if (op != "recurrent") return;
  kind_ = Kind::recurrent;
  const Fields attrs = node.child("attrs");
  if (attrs.flag("batch_first")) std::swap(time_axis_, row_axis_);
  // The operator has verified the layout.
  y_time_axis_ = static_cast<int>(attrs.string("y_layout").find('t'));
  y_row_axis_ = static_cast<int>(attrs.string("y_layout").find('b'));
}

bool Join::pays(const Call& call) const {
  const Tensor* x = kind_ == Kind::none ? nullptr : call.optional(kX);
  if (!x || x->count() == 0) return false;
  if (kind_ != Kind::recurrent) return x->rank() >= 1 && x->shape().count(0, x->rank() - 1) < kAmpleRows;
  return x->rank() >= 2 && x->size(row_axis_) < kAmpleRows && has_sound_rows(call);
}

// What joining relies on. A call that lacks it runs alone, and the operator says what is wrong.
bool Join::has_sound_rows(const Call& call) const {
  const Shape& x = call.input(kX).shape();
  const Tensor* lengths = call.optional(kLengths);
  const Tensor* mask = call.optional(kMask);
  const auto is_sound_length = [&](int64_t length) { return length >= 0 && length <= x[time_axis_]; };
  const auto is_sound_state = [&](Input index) {
    const Tensor* state = call.optional(index);
    return !state || (state->rank() == 3 && (state->size(1) == 1 || state->size(1) == x[row_axis_]));
  };
  return (!lengths || (lengths->dtype() == DType::int64 && lengths->shape() == Shape{x[row_axis_]} &&
                       std::ranges::all_of(lengths->values<int64_t>(), is_sound_length))) &&
         (!mask || mask->shape() == Shape{x[0], x[1]}) && std::ranges::all_of(kStates, is_sound_state);
}

bool Join::matches(const Call& a, const Call& b) const {
  const auto shares = [&](size_t index) { return is_same(a.optional(index), b.optional(index)); };
  // Whether the input has the same type in both, and the same shape but for axes [first, last).
  const auto is_alike = [&](size_t index, int first, int last) {
    const Tensor* one = a.optional(index);
    const Tensor* other = b.optional(index);
    if (!one) return true;
    if (one->dtype() != other->dtype() || one->rank() != other->rank()) return false;
    Shape shape = one->shape();
    for (int axis = first; axis < last; ++axis) shape[axis] = other->size(axis);
    return shape == other->shape();
  };
  if (kind_ != Kind::recurrent) return is_alike(kX, 0, row_axes(a.input(kX))) && shares(1) && shares(2);
  const bool counts_steps = a.optional(kSaveStep) || a.optional(kKeep);
  return is_alike(kX, 0, 2) && is_alike(kMask, 0, 2) && std::ranges::all_of(kShared, shares) &&
         std::ranges::all_of(kStates, [&](Input index) { return is_alike(index, 1, 2); }) &&
         (!counts_steps || a.input(kX).size(time_axis_) == b.input(kX).size(time_axis_));
}

bool Join::run(const Op& op, size_t lanes, Calls calls) const {
  try {
    kind_ == Kind::recurrent ? run_recurrent(op, lanes, calls) : run_stacked(op, lanes, calls);
    return true;
  } catch (const Error& error) {
    if (error.fault() != Fault::input) throw;
    return false;
  }
}

void Join::run_stacked(const Op& op, size_t lanes, Calls calls) const {
  const Call first = calls(0);
  const auto rows_of = [&](const Tensor& x) { return x.shape().count(0, row_axes(x)); };
  // The sizes of `head` before its axis `end`, then those of `tail` from its axis `begin`.
  const auto spliced = [](const Shape& head, int end, const Shape& tail, int begin) {
    Shape shape(std::span(head.begin(), static_cast<size_t>(end)));
    for (int axis = begin; axis < tail.rank(); ++axis) shape.push_back(tail[axis]);
    return shape;
  };
  int64_t rows = 0;
  for (size_t lane = 0; lane < lanes; ++lane) rows += rows_of(calls(lane).input(kX));
  const Tensor& model = first.input(kX);
  Tensor x = first.context.allocate(model.dtype(), spliced({rows}, 1, model.shape(), row_axes(model)));
  std::byte* place = x.bytes();
  for (size_t lane = 0; lane < lanes; ++lane) {
    const Tensor& part = calls(lane).input(kX);
    place = std::copy_n(part.bytes(), part.byte_count(), place);
  }
  JointCall joint(first);
  joint.set(kX, std::move(x));
  joint.run(op);
  int64_t done = 0;
  for (size_t lane = 0; lane < lanes; ++lane) {
    Call call = calls(lane);
    const Shape shape = spliced(call.input(kX).shape(), row_axes(call.input(kX)), joint.output(0).shape(), 1);
    call.set_output(0, joint.output(0).view(shape, done));
    done += shape.count();
  }
}

// Steps past a lane's end are left as they are: the node never reads padding.
Tensor Join::join_input(size_t index, size_t lanes, Calls calls, int64_t steps, int64_t rows) const {
  const Tensor& first = calls(0).input(index);
  const bool is_state = index != kX && index != kMask;
  const int axis = is_state ? 1 : row_axis_;
  const Shape shape = with_size(is_state ? first.shape() : with_size(first.shape(), time_axis_, steps), axis, rows);
  Tensor joined = calls(0).context.allocate(first.dtype(), shape);
  int64_t row = 0;
  for (size_t lane = 0; lane < lanes; ++lane) {
    const Call call = calls(lane);
    const Tensor& part = call.input(index);
    // A state of one row stands for all the lane's rows.
    for (const int64_t end = row + call.input(kX).size(row_axis_); row < end; row += part.size(axis)) {
      copy_block(part, 0, joined, row, axis, part.shape());
    }
  }
  return joined;
}

void Join::run_recurrent(const Op& op, size_t lanes, Calls calls) const {
  const Call first = calls(0);
  int64_t steps = 0;
  int64_t rows = 0;
  for (size_t lane = 0; lane < lanes; ++lane) {
    steps = std::max(steps, calls(lane).input(kX).size(time_axis_));
    rows += calls(lane).input(kX).size(row_axis_);
  }
  JointCall joint(first);
  for (const Input index : {kX, kMask, kH0, kC0, kY0}) {
    if (first.optional(index)) joint.set(index, join_input(index, lanes, calls, steps, rows));
  }
  Tensor lengths = first.context.allocate(DType::int64, {rows});
  int64_t* length = lengths.data<int64_t>();
  for (size_t lane = 0; lane < lanes; ++lane) {
    const Call call = calls(lane);
    const Shape& x = call.input(kX).shape();
    const Tensor* own = call.optional(kLengths);
    length = own ? std::copy_n(own->data<int64_t>(), x[row_axis_], length)
                 : std::fill_n(length, x[row_axis_], x[time_axis_]);
  }
  joint.set(kLengths, std::move(lengths));
  joint.run(op);

  int64_t row = 0;
  for (size_t lane = 0; lane < lanes; ++lane) {
    Call call = calls(lane);
    const Shape& x = call.input(kX).shape();
    for (size_t index = 0; index < kOutputCount; ++index) {
      const Tensor& whole = joint.output(index);
      if (whole.rank() == 0) continue;
      const int axis = index == 0 ? y_row_axis_ : 1;
      Shape shape = with_size(whole.shape(), axis, x[row_axis_]);
      if (index == 0 && !call.optional(kKeep)) shape[y_time_axis_] = std::min(shape[y_time_axis_], x[time_axis_]);
      copy_block(whole, row, call.output(index, whole.dtype(), shape), 0, axis, shape);
    }
    row += x[row_axis_];
  }
}

}  // namespace brnn::stream
