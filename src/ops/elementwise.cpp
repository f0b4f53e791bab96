#include <cmath>
#include <limits>

#include "ops/activation.h"
#include "ops/arithmetic.h"
#include "ops/families.h"
#include "ops/operands.h"
#include "ops/scalar_math.h"
#include "ops/walk.h"

namespace brnn {
namespace {

// Output 0 is a function of each element of input 0.
template <class In, class Out, class Function>
void map_elements(Call& call, Function function) {
  expect_type(call, 0, kDTypeOf<In>);
  const Tensor& x = call.input(0);
  const In* values = x.data<In>();
  Out* results = output_over(call, {0}, kDTypeOf<Out>, x.shape()).template data<Out>();
  for_ranges(call.context, x.count(), 1, [=](int64_t first, int64_t last) {
    std::transform(values + first, values + last, results + first,
                   [function](In value) { return static_cast<Out>(function(value)); });
  });
}

class Unary final : public Op {
 public:
  explicit Unary(NodeSpec& spec) : activation_(read_activation(spec.attrs())) {}

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    if (x.dtype() == DType::int64) {
      switch (activation_.fn) {
        case UnaryFn::abs:
          return map_elements<int64_t, int64_t>(call, scalar::magnitude);
        case UnaryFn::neg:
          return map_elements<int64_t, int64_t>(call, scalar::negate);
        case UnaryFn::sign:
          return map_elements<int64_t, int64_t>(call, [](int64_t value) { return std::clamp<int64_t>(value, -1, 1); });
        default:
          break;
      }
    }
    expect_type(call, 0, DType::float32);
    apply_unary(call.context, activation_, x, output_over(call, {0}, DType::float32, x.shape()));
  }

 private:
  Activation activation_;
};

class Not final : public Op {
 public:
  void run(Call& call) const override {
    map_elements<Bool, Bool>(call, [](Bool value) { return value == 0; });
  }
};

class IsNan final : public Op {
 public:
  void run(Call& call) const override {
    map_elements<float, Bool>(call, [](float value) { return std::isnan(value); });
  }
};

std::unique_ptr<const Op> make_unary(NodeSpec& spec) {
  const std::string& fn = spec.attrs().string("fn");
  if (fn == "not") return std::make_unique<const Not>();
  if (fn == "is_nan") return std::make_unique<const IsNan>();
  return make_op<Unary>(spec);
}

BinaryFn read_binary_fn(const Fields& attrs) {
  using enum BinaryFn;
  return attrs.choice<BinaryFn>("fn", {{"add", add},
                                       {"sub", sub},
                                       {"mul", mul},
                                       {"div", div},
                                       {"pow", pow},
                                       {"min", min},
                                       {"max", max},
                                       {"mod", mod},
                                       {"fmod", fmod},
                                       {"prelu", prelu},
                                       {"equal", equal},
                                       {"less", less},
                                       {"less_equal", less_equal},
                                       {"and", logical_and},
                                       {"or", logical_or},
                                       {"xor", logical_xor}});
}

class Binary final : public Op {
 public:
  explicit Binary(NodeSpec& spec) : fn_(read_binary_fn(spec.attrs())), activation_(optional_activation(spec.attrs())) {}

  void run(Call& call) const override {
    const Tensor& a = call.input(0);
    const Tensor& b = call.input(1);
    expect_type(call, 1, a.dtype());
    Tensor& y = output_over(call, {0, 1}, binary_result_type(fn_, a.dtype()), broadcast(a.shape(), b.shape()));
    apply_binary(call.context, fn_, a, b, y, activation_);
  }

 private:
  BinaryFn fn_;
  Activation activation_;
};

template <class T>
void choose(Walk<4>::Tile tile, T* y, const Bool* condition, const T* a, const T* b) {
  const auto [unit, condition_step, a_step, b_step] = tile.columns.strides;
  for (int64_t row = 0; row < tile.rows.size; ++row) {
    const auto start = [&](size_t array) { return tile.start[array] + row * tile.rows.strides[array]; };
    T* results = y + start(0);
    const Bool* picks = condition + start(1);
    const T* if_true = a + start(2);
    const T* if_false = b + start(3);
    if (condition_step == 0) {
      // A mask over steps picks whole rows.
      const T* chosen = *picks ? if_true : if_false;
      if ((*picks ? a_step : b_step) == 0) {
        std::fill_n(results, tile.columns.size, T{*chosen});
      } else if (chosen != results) {
        std::copy_n(chosen, tile.columns.size, results);
      }
      continue;
    }
    for (int64_t column = 0; column < tile.columns.size; ++column) {
      // Indexed, since a branch on the data would be mispredicted.
      const T options[] = {if_false[column * b_step], if_true[column * a_step]};
      results[column] = options[picks[column] != 0];
    }
  }
}

class Where final : public Op {
 public:
  explicit Where(NodeSpec&) {}

  void run(Call& call) const override {
    const Tensor& condition = call.input(0);
    const Tensor& a = call.input(1);
    const Tensor& b = call.input(2);
    expect_type(call, 0, DType::boolean);
    expect_type(call, 2, a.dtype());
    Tensor& y = output_over(call, {1, 2}, a.dtype(), broadcast(condition.shape(), broadcast(a.shape(), b.shape())));
    with_type(y.dtype(), [&]<class T>() {
      broadcast_walk(y.shape(), condition.shape(), a.shape(), b.shape())
          .run(call.context, 1, [&](const Walk<4>::Tile& tile) {
            choose(tile, y.data<T>(), condition.data<Bool>(), a.data<T>(), b.data<T>());
          });
    });
  }
};

class Cast final : public Op {
 public:
  explicit Cast(NodeSpec& spec)
      : to_(read_dtype(spec.attrs(), "to")),
        dropped_bits_(spec.attrs().has("bits") ? 64 - spec.attrs().integer_in("bits", 1, 64) : 0),
        is_unsigned_(spec.attrs().flag("unsigned")) {
    if (dropped_bits_ != 0 && to_ != DType::int64) fail_model("'bits' goes only with a cast to int64");
  }

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    if (x.dtype() == to_ && dropped_bits_ == 0) {
      call.set_output(0, x);
      return;
    }
    with_type(x.dtype(), [&]<class T>() {
      switch (to_) {
        case DType::float32:
          return map_elements<T, float>(call, [this](T value) { return this->to_integer(value); });
        case DType::int64:
          return map_elements<T, int64_t>(call, [this](T value) { return wrap(to_integer(value)); });
        case DType::boolean:
          return map_elements<T, Bool>(call, [](T value) { return value != 0; });
      }
    });
  }

 private:
  // What no int64 can hold becomes the type's least or greatest value. So does a NaN, the least: were it to wrap round
  // to 0, it would pass for an index or a length.
  int64_t to_integer(float value) const {
    if (std::abs(value) < 0x1p63F) return static_cast<int64_t>(value);
    return (value > 0 ? std::numeric_limits<int64_t>::max() : std::numeric_limits<int64_t>::min()) >> dropped_bits_;
  }
  static int64_t to_integer(int64_t value) { return value; }
  static int64_t to_integer(Bool value) { return value != 0; }

  int64_t wrap(int64_t value) const {
    const uint64_t raised = static_cast<uint64_t>(value) << dropped_bits_;
    return is_unsigned_ ? static_cast<int64_t>(raised >> dropped_bits_) : static_cast<int64_t>(raised) >> dropped_bits_;
  }

  DType to_;
  int64_t dropped_bits_;
  bool is_unsigned_;
};

}  // namespace

std::span<const OpEntry> elementwise_ops() {
  static constexpr OpEntry kOps[] = {
      {"unary", 1, make_unary},
      {"binary", 1, make_op<Binary>},
      {"where", 1, make_op<Where>},
      {"cast", 1, make_op<Cast>},
  };
  return kOps;
}

}  // namespace brnn
