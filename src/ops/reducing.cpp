#include <algorithm>
#include <limits>
#include <optional>

#include "kernels/kernels.h"
#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/families.h"
#include "ops/operands.h"
#include "ops/ranges.h"
#include "ops/scalar_math.h"

namespace brnn {
namespace {

constexpr double kCyclesToStartRow = 10;

// Calls visit(lines, first element, first line) on groups that cover the lines along an axis of a non-empty tensor.
void for_lines(Context& context, const Around& around, double cycles_per_element,
               FunctionRef<void(const Lines& lines, int64_t start, int64_t line)> visit) {
  const auto [outer, length, inner] = around;
  const double cycles_per_line = static_cast<double>(length) * cycles_per_element;
  if (inner == 1) {
    return for_ranges(context, outer, kCyclesToStartRow + cycles_per_line, [&](int64_t first, int64_t last) {
      visit({last - first, around.length, 1}, first * around.length, first);
    });
  }
  const int64_t strips = ceil_div(inner, kMaxAdjacentLines);
  // Fewer columns than a vector holds cost as much as a whole one.
  const auto width = static_cast<double>(std::clamp<int64_t>(inner, 8, kMaxAdjacentLines));
  for_ranges(context, outer * strips, width * cycles_per_line, [&](int64_t first, int64_t last) {
    for (int64_t strip = first; strip < last; ++strip) {
      const int64_t block = strip / strips;
      const int64_t column = strip % strips * kMaxAdjacentLines;
      visit({std::min(kMaxAdjacentLines, around.inner - column), around.length, around.inner},
            block * around.length * around.inner + column, block * around.inner + column);
    }
  });
}

template <class T>
T neutral_value(FoldFn fn) {
  using Limits = std::numeric_limits<T>;
  if (fn == FoldFn::sum) return 0;
  if (fn == FoldFn::prod) return 1;
  if constexpr (std::is_same_v<T, float>) return fn == FoldFn::max ? -Limits::infinity() : Limits::infinity();
  if constexpr (std::is_same_v<T, Bool>) return fn == FoldFn::min;
  return fn == FoldFn::max ? Limits::min() : Limits::max();
}

template <class T>
void fold(FoldFn fn, const T* x, T* results, const Lines& lines) {
  const auto fold_with = [&](const auto& join) {
    for (int64_t line = 0; line < lines.count; ++line) {
      const T* values = x + (lines.stride == 1 ? line * lines.length : line);
      T total = neutral_value<T>(fn);
      for (int64_t place = 0; place < lines.length; ++place) total = join(total, values[place * lines.stride]);
      results[line] = total;
    }
  };
  switch (fn) {
    case FoldFn::sum:
      return fold_with(scalar::add);
    case FoldFn::max:
      return fold_with(scalar::max);
    case FoldFn::min:
      return fold_with(scalar::min);
    case FoldFn::prod:
      return fold_with(scalar::multiply);
  }
}

void fold(FoldFn fn, const float* x, float* results, const Lines& lines) { kernels().rows.fold(fn, x, results, lines); }

class Reduce final : public Op {
 public:
  explicit Reduce(NodeSpec& spec)
      : fn_(spec.attrs().choice<FoldFn>("fn", {{"sum", FoldFn::sum},
                                               {"mean", FoldFn::sum},
                                               {"max", FoldFn::max},
                                               {"min", FoldFn::min},
                                               {"prod", FoldFn::prod}})),
        is_mean_(spec.attrs().string("fn") == "mean"),
        keeps_dims_(spec.attrs().flag("keep_dims")),
        axes_(optional_axis_list(spec.attrs(), "axes")) {}

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const uint32_t reduced = axes_ ? axis_bits(*axes_, x.rank()) : ~0U;
    Shape shape;
    int64_t terms = 1;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (!has_bit(reduced, axis)) {
        shape.push_back(x.size(axis));
        continue;
      }
      terms *= x.size(axis);
      if (keeps_dims_) shape.push_back(1);
    }
    if (x.count() == 0) {
      Tensor& y = call.output(0, x.dtype(), shape);
      with_type(y.dtype(), [&]<class T>() { std::fill_n(y.data<T>(), y.count(), neutral_value<T>(fn_)); });
      if (is_mean_) divide(call.context, y, 0);
      return;
    }
    Tensor& y = call.set_output(0, fold_axes(call.context, x, reduced).view(shape));
    // With one term, y is x itself.
    if (is_mean_ && terms > 1) divide(call.context, y, terms);
  }

 private:
  // One pass for each run of adjacent axes.
  Tensor fold_axes(Context& context, Tensor x, uint32_t reduced) const {
    for (int first = 0; first < x.rank(); ++first) {
      if (!has_bit(reduced, first)) continue;
      int last = first;
      while (last + 1 < x.rank() && has_bit(reduced, last + 1)) ++last;
      const Around around(x.shape(), first, last);
      Shape shape = x.shape();
      for (; first <= last; ++first) shape[first] = 1;
      if (around.length == 1) continue;
      Tensor y = context.allocate(x.dtype(), shape);
      with_type(x.dtype(), [&]<class T>() {
        for_lines(context, around, 0.2, [&](const Lines& lines, int64_t start, int64_t line) {
          fold(fn_, std::as_const(x).data<T>() + start, y.data<T>() + line, lines);
        });
      });
      x = std::move(y);
    }
    return x;
  }

  // The mean of no floats is NaN, and that of no integers an error.
  static void divide(Context& context, Tensor& sums, int64_t terms) {
    with_type(sums.dtype(), [&]<class T>() {
      const auto divisor = static_cast<T>(terms);
      apply_binary(context, BinaryFn::div, sums, Tensor::borrow(sums.dtype(), {}, &divisor), sums);
    });
  }

  FoldFn fn_;
  bool is_mean_;
  bool keeps_dims_;
  std::optional<Shape> axes_;
};

class Softmax final : public Op {
 public:
  explicit Softmax(NodeSpec& spec) : axis_(spec.attrs().integer("axis")), logarithm_(spec.attrs().flag("log")) {}

  void run(Call& call) const override {
    expect_type(call, 0, DType::float32);
    const Tensor& x = call.input(0);
    const Around around(x.shape(), x.shape().axis(axis_));
    auto* results = output_over(call, {0}, DType::float32, x.shape()).data<float>();
    if (x.count() == 0) return;
    for_lines(call.context, around, 1.2, [&](const Lines& lines, int64_t start, int64_t) {
      kernel_(x.data<float>() + start, results + start, lines, logarithm_);
    });
  }

 private:
  int64_t axis_;
  bool logarithm_;
  decltype(RowKernels::softmax) kernel_ = kernels().rows.softmax;
};

// A scale or bias in the form that the kernel takes, if it is one value, or varies along all of x's axes from `first`
// on and along no other.
std::optional<Coefficients> as_coefficients(const Tensor* tensor, const float* neutral, const Shape& x, int first) {
  if (!tensor) return Coefficients{neutral, 0};
  if (tensor->count() == 1) return Coefficients{tensor->data<float>(), 0};
  const int leading = std::max(0, tensor->rank() - (x.rank() - first));
  if (tensor->shape().count(0, leading) != 1 || tensor->count() != x.count(first, x.rank())) return std::nullopt;
  return Coefficients{tensor->data<float>(), 1};
}

class Normalise final : public Op {
 public:
  explicit Normalise(NodeSpec& spec)
      : first_axis_(spec.attrs().integer("first_axis")),
        last_axis_(spec.attrs().integer("last_axis")),
        epsilon_(spec.attrs().number("epsilon")),
        activation_(optional_activation(spec.attrs())) {}

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    check_operands(call);
    const int first = x.shape().axis(first_axis_);
    const int last = x.shape().axis(last_axis_);
    if (first > last) fail_input("axis ", first_axis_, " of shape ", x.shape(), " comes after axis ", last_axis_);
    Tensor& y = output_over(call, {0}, DType::float32, x.shape());
    if (x.count() == 0) return;

    const Around around(x.shape(), first, last);
    const int varying = around.inner == 1 ? first : last + 1;
    const auto scale = as_coefficients(call.optional(1), &kOne, x.shape(), varying);
    const auto bias = as_coefficients(call.optional(2), &kZero, x.shape(), varying);
    if (scale && bias) return standardise(call.context, x, y, around, *scale, *bias, activation_);

    standardise(call.context, x, y, around, {&kOne, 0}, {&kZero, 0}, {});
    const Tensor* offset = call.optional(2);
    if (const Tensor* gain = call.optional(1)) {
      apply_binary(call.context, BinaryFn::mul, y, *gain, y, offset ? Activation{} : activation_);
    }
    if (offset) apply_binary(call.context, BinaryFn::add, y, *offset, y, activation_);
  }

 private:
  static constexpr float kOne = 1;
  static constexpr float kZero = 0;

  static void check_operands(const Call& call) {
    const Shape& shape = call.input(0).shape();
    for (size_t index = 0; index < 3; ++index) {
      const Tensor* operand = call.optional(index);
      if (!operand) continue;
      expect_type(call, index, DType::float32);
      if (index > 0 && broadcast(shape, operand->shape()) != shape) {
        fail_input("a scale or bias of shape ", operand->shape(), " does not fit values of shape ", shape);
      }
    }
  }

  void standardise(Context& context, const Tensor& x, Tensor& y, const Around& around, Coefficients scale,
                   Coefficients bias, const Activation& activation) const {
    for_lines(context, around, 0.7, [&](const Lines& lines, int64_t start, int64_t line) {
      const int64_t column = around.inner == 1 ? 0 : line % around.inner;
      const auto from_column = [&](Coefficients all) { return Coefficients{all.values + column * all.step, all.step}; };
      kernel_(x.data<float>() + start, y.data<float>() + start, lines, epsilon_, from_column(scale), from_column(bias));
    });
    if (activation.fn != UnaryFn::identity) apply_unary(context, activation, y, y);
  }

  int64_t first_axis_;
  int64_t last_axis_;
  float epsilon_;
  Activation activation_;
  decltype(RowKernels::normalise) kernel_ = kernels().rows.normalise;
};

class CumulativeSum final : public Op {
 public:
  explicit CumulativeSum(NodeSpec& spec)
      : axis_(spec.attrs().integer("axis")),
        is_exclusive_(spec.attrs().flag("exclusive")),
        is_reversed_(spec.attrs().flag("reverse")) {}

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const Around around(x.shape(), x.shape().axis(axis_));
    Tensor& y = call.output(0, x.dtype(), x.shape());
    if (x.count() == 0) return;
    const int64_t block = around.length * around.inner;
    with_type(x.dtype(), [&]<class T>() {
      for_ranges(call.context, around.outer, static_cast<double>(block), [&](int64_t first, int64_t last) {
        for (; first < last; ++first) accumulate(x.data<T>() + first * block, y.data<T>() + first * block, around);
      });
    });
  }

 private:
  template <class T>
  void accumulate(const T* x, T* y, Around around) const {
    const int64_t step = is_reversed_ ? -around.inner : around.inner;
    int64_t row = is_reversed_ ? (around.length - 1) * around.inner : 0;
    if (around.inner == 1) {
      // With the total in a register, each sum need not wait for the last one's store.
      T total = 0;
      for (int64_t done = 0; done < around.length; ++done, row += step) {
        const T before = std::exchange(total, scalar::add(total, x[row]));
        y[row] = is_exclusive_ ? before : total;
      }
      return;
    }
    for (int64_t column = 0; column < around.inner; ++column) y[row + column] = is_exclusive_ ? T{0} : x[row + column];
    for (int64_t done = 1; done < around.length; ++done, row += step) {
      const T* terms = x + row + (is_exclusive_ ? 0 : step);
      std::transform(y + row, y + row + around.inner, terms, y + row + step, scalar::add);
    }
  }

  int64_t axis_;
  bool is_exclusive_;
  bool is_reversed_;
};

}  // namespace

std::span<const OpEntry> reducing_ops() {
  static constexpr OpEntry kOps[] = {
      {"reduce", 1, make_op<Reduce>},
      {"softmax", 1, make_op<Softmax>},
      {"normalise", 1, make_op<Normalise>},
      {"cumsum", 1, make_op<CumulativeSum>},
  };
  return kOps;
}

}  // namespace brnn
