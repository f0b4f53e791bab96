// Operators that read or write at places that a tensor gives. A negative index counts from the end.
#include <algorithm>

#include "ops/families.h"
#include "ops/operands.h"
#include "ops/scalar_math.h"
#include "ops/strided_copy.h"

namespace brnn {
namespace {

// Input 1, once every entry is known to fit its axis. Entries take the sizes in turn.
const int64_t* checked_indices(const Call& call, std::span<const int64_t> sizes) {
  expect_type(call, 1, DType::int64);
  const Tensor& indices = call.input(1);
  const std::span values = indices.values<int64_t>();
  for (size_t entry = 0, turn = 0; entry < values.size(); ++entry) {
    const int64_t size = sizes[turn];
    if (values[entry] < -size || values[entry] >= size) {
      refuse_index(1, indices.shape(), static_cast<int64_t>(entry), values[entry], size);
    }
    if (++turn == sizes.size()) turn = 0;
  }
  return values.data();
}

const int64_t* checked_indices(const Call& call, int axis) {
  return checked_indices(call, {call.input(0).shape().begin() + axis, 1});
}

int64_t from_start(int64_t index, int64_t size) { return index < 0 ? index + size : index; }

void append(Shape& shape, const Shape& other, int first, int last) {
  for (int axis = first; axis < last; ++axis) shape.push_back(other[axis]);
}

double cycles_to_copy(int64_t bytes) { return 4 + static_cast<double>(bytes) / 12; }

class Gather final : public Op {
 public:
  explicit Gather(NodeSpec& spec) : axis_(spec.attrs().integer("axis")) {}

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const Shape& positions = call.input(1).shape();
    const int axis = x.shape().axis(axis_);
    const int64_t* indices = checked_indices(call, axis);
    Shape shape;
    append(shape, x.shape(), 0, axis);
    append(shape, positions, 0, positions.rank());
    append(shape, x.shape(), axis + 1, x.rank());

    const Around table(x.shape(), axis);
    const int64_t count = positions.count();
    if (count == 1) {
      CopyWalk walk;
      walk.add(table.outer, {table.length * table.inner, table.inner});
      walk.add(table.inner, {1, 1});
      call.set_output(0, strided_read(call.context, x, from_start(*indices, table.length) * table.inner, shape, walk));
      return;
    }
    std::byte* to = call.output(0, x.dtype(), shape).bytes();
    if (shape.count() == 0) return;
    const int64_t bytes = table.inner * size_of(x.dtype());
    for_ranges(call.context, table.outer * count, cycles_to_copy(bytes),
               [=, from = x.bytes()](int64_t first, int64_t last) {
                 for (int64_t block = first / count, entry = first % count; first < last; ++first) {
                   copy_bytes(to + first * bytes,
                              from + (block * table.length + from_start(indices[entry], table.length)) * bytes, bytes);
                   if (++entry < count) continue;
                   entry = 0;
                   ++block;
                 }
               });
  }

 private:
  int64_t axis_;
};

// The elements of input 0 that the indices name along one axis; along the others, an index's own place counts.
class ElementTargets {
 public:
  ElementTargets(const Call& call, int64_t signed_axis) {
    const Shape& shape = call.input(0).shape();
    const Shape& positions = call.input(1).shape();
    const int axis = shape.axis(signed_axis);
    bool fits = positions.rank() == shape.rank();
    for (int other = 0; fits && other < shape.rank(); ++other) fits = other == axis || positions[other] <= shape[other];
    if (!fits) fail_operand(1, "indices of shape ", positions, " do not fit values of shape ", shape);
    indices_ = checked_indices(call, axis);
    size_ = shape[axis];
    Shape strides = strides_of(shape);
    stride_ = std::exchange(strides[axis], 0);
    walk_ = copy_walk(positions, strides, strides_of(positions));
  }

  const CopyWalk& walk() const { return walk_; }

  // Calls visit(element of input 0, entry of the indices).
  template <class Visit>
  void each_in(const CopyWalk::Tile& tile, const Visit& visit) const {
    for (int64_t row = 0; row < tile.rows.size; ++row) {
      const int64_t element = tile.start[0] + row * tile.rows.strides[0];
      const int64_t entry = tile.start[1] + row * tile.rows.strides[1];
      for (int64_t column = 0; column < tile.columns.size; ++column) {
        const int64_t index = from_start(indices_[entry + column], size_);
        visit(element + column * tile.columns.strides[0] + index * stride_, entry + column);
      }
    }
  }

 private:
  CopyWalk walk_;
  const int64_t* indices_;
  int64_t size_;
  int64_t stride_;
};

// The slices of input 0 that the indices name, each with a tuple along their last axis.
class SliceTargets {
 public:
  SliceTargets(const Call& call, int64_t batch_axes) : values_(call.input(0).shape()) {
    const Shape& positions = call.input(1).shape();
    if (batch_axes >= std::min(positions.rank(), values_.rank()) || positions.back() < 1 ||
        positions.back() > values_.rank() - batch_axes ||
        !std::equal(values_.begin(), values_.begin() + batch_axes, positions.begin())) {
      fail_operand(1, "indices of shape ", positions, " do not fit values of shape ", values_);
    }
    first_ = static_cast<int>(batch_axes);
    last_ = first_ + static_cast<int>(positions.back());
    indices_ = checked_indices(call, {values_.begin() + first_, values_.begin() + last_});
    append(shape, positions, 0, positions.rank() - 1);
    append(shape, values_, last_, values_.rank());
    slice_size = values_.count(last_, values_.rank());
    count = slice_size == 0 ? 0 : positions.count(0, positions.rank() - 1);
    per_batch_ = positions.count(first_, positions.rank() - 1);
  }

  int64_t start_of(int64_t tuple) const {
    const int64_t* index = indices_ + tuple * (last_ - first_);
    int64_t slice = first_ == 0 ? 0 : tuple / per_batch_;
    for (int axis = first_; axis < last_; ++axis) slice = slice * values_[axis] + from_start(*index++, values_[axis]);
    return slice * slice_size;
  }

  Shape shape;  // of the slices, stacked
  int64_t count;
  int64_t slice_size;

 private:
  const Shape& values_;
  const int64_t* indices_;
  int first_;
  int last_;
  int64_t per_batch_;
};

class GatherElements final : public Op {
 public:
  explicit GatherElements(NodeSpec& spec) : axis_(spec.attrs().integer("axis")) {}

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const ElementTargets targets(call, axis_);
    Tensor& y = call.output(0, x.dtype(), call.input(1).shape());
    with_type(x.dtype(), [&]<class T>() {
      targets.walk().run(call.context, 2, [&, from = x.data<T>(), to = y.data<T>()](const CopyWalk::Tile& tile) {
        targets.each_in(tile, [=](int64_t element, int64_t entry) { to[entry] = from[element]; });
      });
    });
  }

 private:
  int64_t axis_;
};

class GatherSlices final : public Op {
 public:
  explicit GatherSlices(NodeSpec& spec)
      : batch_axes_(spec.attrs().has("batch_dims") ? spec.attrs().integer_in("batch_dims", 0, kMaxRank) : 0) {}

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const SliceTargets targets(call, batch_axes_);
    std::byte* to = call.output(0, x.dtype(), targets.shape).bytes();
    const int64_t element = size_of(x.dtype());
    const int64_t bytes = targets.slice_size * element;
    for_ranges(call.context, targets.count, cycles_to_copy(bytes), [&](int64_t first, int64_t last) {
      for (; first < last; ++first)
        copy_bytes(to + first * bytes, x.bytes() + targets.start_of(first) * element, bytes);
    });
  }

 private:
  int64_t batch_axes_;
};

// Updates are applied in order, on one thread, so that repeated indices give one result.
class Scatter : public Op {
 protected:
  explicit Scatter(NodeSpec& spec) : reduction_(read_reduction(spec.attrs())) {}

  // Calls apply(values, updates, join), where the values are a copy of input 0, or input 0 itself if it is not needed.
  template <class Apply>
  void update(Call& call, const Shape& updates_shape, const Apply& apply) const {
    const Tensor& x = call.input(0);
    const Tensor& updates = call.input(2);
    expect_type(call, 2, x.dtype());
    if (updates.shape() != updates_shape) fail_operand(2, "expected shape ", updates_shape, ", got ", updates.shape());
    Tensor& y = output_over(call, {0}, x.dtype(), x.shape());
    if (y.bytes() != x.bytes()) copy_bytes(y.bytes(), x.bytes(), x.byte_count());
    with_type(x.dtype(), [&]<class T>() {
      if (reduction_ == Reduction::none) return apply(y.data<T>(), updates.data<T>(), [](T, T fresh) { return fresh; });
      apply(y.data<T>(), updates.data<T>(), [this](T old, T fresh) { return reduce(old, fresh); });
    });
  }

 private:
  enum class Reduction : uint8_t { none, add, mul, max, min };

  static Reduction read_reduction(const Fields& attrs) {
    using enum Reduction;
    if (!attrs.has("reduction")) return none;
    return attrs.choice<Reduction>("reduction",
                                   {{"none", none}, {"add", add}, {"mul", mul}, {"max", max}, {"min", min}});
  }

  template <class T>
  T reduce(T old, T fresh) const {
    switch (reduction_) {
      case Reduction::add:
        return scalar::add(old, fresh);
      case Reduction::mul:
        return scalar::multiply(old, fresh);
      case Reduction::max:
        return scalar::max(old, fresh);
      default:
        return scalar::min(old, fresh);
    }
  }

  Reduction reduction_;
};

class ScatterElements final : public Scatter {
 public:
  explicit ScatterElements(NodeSpec& spec) : Scatter(spec), axis_(spec.attrs().integer("axis")) {}

  void run(Call& call) const override {
    const ElementTargets targets(call, axis_);
    update(call, call.input(1).shape(), [&](auto* values, const auto* updates, const auto& join) {
      targets.walk().run_in_order([&](const CopyWalk::Tile& tile) {
        targets.each_in(
            tile, [&](int64_t element, int64_t entry) { values[element] = join(values[element], updates[entry]); });
      });
    });
  }

 private:
  int64_t axis_;
};

class ScatterSlices final : public Scatter {
 public:
  explicit ScatterSlices(NodeSpec& spec) : Scatter(spec) {}

  void run(Call& call) const override {
    const SliceTargets targets(call, 0);
    update(call, targets.shape, [&](auto* values, const auto* updates, const auto& join) {
      for (int64_t tuple = 0; tuple < targets.count; ++tuple, updates += targets.slice_size) {
        auto* slice = values + targets.start_of(tuple);
        std::transform(slice, slice + targets.slice_size, updates, slice, join);
      }
    });
  }
};

}  // namespace

std::span<const OpEntry> indexing_ops() {
  static constexpr OpEntry kOps[] = {
      {"gather", 1, make_op<Gather>},
      {"gather_elements", 1, make_op<GatherElements>},
      {"gather_nd", 1, make_op<GatherSlices>},
      {"scatter_elements", 1, make_op<ScatterElements>},
      {"scatter_nd", 1, make_op<ScatterSlices>},
  };
  return kOps;
}

}  // namespace brnn
