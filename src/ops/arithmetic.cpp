#include "ops/arithmetic.h"

#include <cmath>

#include "kernels/kernels.h"
#include "ops/activation.h"
#include "ops/operands.h"
#include "ops/scalar_math.h"
#include "ops/walk.h"

namespace brnn {
namespace {

using Tile = Walk<3>::Tile;

constexpr double kCyclesPerVectorElement = 0.3;
constexpr double kCyclesPerScalarElement = 2;
constexpr double kCyclesPerLibraryCall = 25;

struct Job {
  Context& context;
  const Tensor& a;
  const Tensor& b;
  Tensor& y;

  Walk<3> walk() const { return broadcast_walk(y.shape(), a.shape(), b.shape()); }

  template <class In, class Out, class Function>
  void map(const Function& function, double cycles = kCyclesPerScalarElement) const {
    walk().run(context, cycles, [&](const Tile& shared_tile) {
      // A copy, which the stores below cannot alias.
      const Tile tile = shared_tile;
      for (int64_t row = 0; row < tile.rows.size; ++row) {
        Out* results = y.data<Out>() + tile.start[0] + row * tile.rows.strides[0];
        const In* left = a.data<In>() + tile.start[1] + row * tile.rows.strides[1];
        const In* right = b.data<In>() + tile.start[2] + row * tile.rows.strides[2];
        for (int64_t column = 0; column < tile.columns.size; ++column) {
          results[column] = static_cast<Out>(
              function(left[column * tile.columns.strides[1]], right[column * tile.columns.strides[2]]));
        }
      }
    });
  }
};

// The activation follows each tile while it is still in cache.
void run_kernel(const Job& job, BinaryFn fn, const Activation& activation) {
  const PointwiseKernels& pointwise = kernels().pointwise;
  const bool activates = activation.fn != UnaryFn::identity;
  const double cycles = kCyclesPerVectorElement + (activates ? cycles_per_element(activation) : 0);
  job.walk().run(job.context, cycles, [&](const Tile& tile) {
    const auto plane = [&](const Tensor& operand, size_t array) {
      return Plane{operand.data<float>() + tile.start[array], tile.rows.strides[array], tile.columns.strides[array]};
    };
    float* results = job.y.data<float>() + tile.start[0];
    pointwise.binary(fn, plane(job.a, 1), plane(job.b, 2), results, tile.rows.size, tile.columns.size);
    if (activates) pointwise.unary(activation, results, results, tile.rows.size * tile.columns.size);
  });
}

int64_t divide(int64_t a, int64_t b) {
  if (b == 0) fail_operand(1, "the integer ", a, " is divided by 0");
  return b == -1 ? scalar::negate(a) : a / b;
}

int64_t subtract(int64_t a, int64_t b) { return scalar::add(a, scalar::negate(b)); }

// With the sign of a.
int64_t truncated_remainder(int64_t a, int64_t b) { return subtract(a, scalar::multiply(divide(a, b), b)); }

template <class T>
T with_divisors_sign(T remainder, T divisor) {
  return remainder != 0 && (remainder < 0) != (divisor < 0) ? remainder + divisor : remainder;
}

int64_t power(int64_t base, int64_t exponent) {
  int64_t result = 1;
  for (uint64_t bits = scalar::magnitude(exponent); bits != 0; bits >>= 1) {
    if ((bits & 1) != 0) result = scalar::multiply(result, base);
    base = scalar::multiply(base, base);
  }
  return result;
}

// A negative power is a fraction, which is cut to 0.
int64_t integer_power(int64_t base, int64_t exponent) { return power(exponent < 0 ? divide(1, base) : base, exponent); }

[[noreturn]] void refuse_type(const Job& job) { fail_input("this function does not take ", job.a.dtype(), " values"); }

void float_power(const Job& job) {
  // The exponents that normalisation layers and GELU are written with.
  if (job.b.count() == 1) {
    const auto exponent = job.b.scalar<float>();
    if (exponent == 2) return apply_unary(job.context, {UnaryFn::square}, job.a, job.y);
    if (exponent == 3) return apply_unary(job.context, {UnaryFn::cube}, job.a, job.y);
    if (exponent == 0.5F) return apply_unary(job.context, {UnaryFn::sqrt}, job.a, job.y);
  }
  job.map<float, float>([](float a, float b) { return std::pow(a, b); }, kCyclesPerLibraryCall);
}

void float_arithmetic(const Job& job, BinaryFn fn) {
  switch (fn) {
    case BinaryFn::pow:
      return float_power(job);
    case BinaryFn::mod:
      return job.map<float, float>([](float a, float b) { return with_divisors_sign(std::fmod(a, b), b); },
                                   kCyclesPerLibraryCall);
    case BinaryFn::fmod:
      return job.map<float, float>([](float a, float b) { return std::fmod(a, b); }, kCyclesPerLibraryCall);
    default:
      refuse_type(job);
  }
}

void integer_arithmetic(const Job& job, BinaryFn fn) {
  const auto map = [&](const auto& function) { job.map<int64_t, int64_t>(function); };
  // These are rare or slow anyway, so they share one loop.
  const auto call = [&](int64_t (*function)(int64_t, int64_t)) {
    job.map<int64_t, int64_t>(function, kCyclesPerLibraryCall);
  };
  switch (fn) {
    case BinaryFn::add:
      return map(scalar::add);
    case BinaryFn::sub:
      return map([](int64_t a, int64_t b) { return subtract(a, b); });
    case BinaryFn::mul:
      return map(scalar::multiply);
    case BinaryFn::min:
      return map(scalar::min);
    case BinaryFn::max:
      return map(scalar::max);
    case BinaryFn::div:
      return call(divide);
    case BinaryFn::pow:
      return call(integer_power);
    case BinaryFn::fmod:
      return call(truncated_remainder);
    case BinaryFn::mod:
      return call([](int64_t a, int64_t b) { return with_divisors_sign(truncated_remainder(a, b), b); });
    case BinaryFn::prelu:
      return call([](int64_t a, int64_t b) { return a < 0 ? scalar::multiply(a, b) : a; });
    default:
      refuse_type(job);
  }
}

void logic(const Job& job, BinaryFn fn) {
  switch (fn) {
    case BinaryFn::logical_and:
    case BinaryFn::min:
      return job.map<Bool, Bool>([](Bool a, Bool b) { return a != 0 && b != 0; });
    case BinaryFn::logical_or:
    case BinaryFn::max:
      return job.map<Bool, Bool>([](Bool a, Bool b) { return a != 0 || b != 0; });
    case BinaryFn::logical_xor:
      return job.map<Bool, Bool>([](Bool a, Bool b) { return (a != 0) != (b != 0); });
    case BinaryFn::equal:
      return job.map<Bool, Bool>([](Bool a, Bool b) { return (a != 0) == (b != 0); });
    default:
      refuse_type(job);
  }
}

bool is_comparison(BinaryFn fn) { return fn == BinaryFn::equal || fn == BinaryFn::less || fn == BinaryFn::less_equal; }

template <class T>
void compare(const Job& job, BinaryFn fn) {
  if (fn == BinaryFn::equal) return job.map<T, Bool>([](T a, T b) { return a == b; });
  if (fn == BinaryFn::less) return job.map<T, Bool>([](T a, T b) { return a < b; });
  job.map<T, Bool>([](T a, T b) { return a <= b; });
}

}  // namespace

DType binary_result_type(BinaryFn fn, DType operands) { return is_comparison(fn) ? DType::boolean : operands; }

void apply_binary(Context& context, BinaryFn fn, const Tensor& a, const Tensor& b, Tensor& y,
                  const Activation& activation) {
  const Job job{context, a, b, y};
  switch (a.dtype()) {
    case DType::float32:
      if (fn <= BinaryFn::prelu) return run_kernel(job, fn, activation);
      is_comparison(fn) ? compare<float>(job, fn) : float_arithmetic(job, fn);
      break;
    case DType::int64:
      is_comparison(fn) ? compare<int64_t>(job, fn) : integer_arithmetic(job, fn);
      break;
    case DType::boolean:
      logic(job, fn);
      break;
  }
  if (activation.fn != UnaryFn::identity) apply_unary(context, activation, y, y);
}

void apply_unary(Context& context, const Activation& activation, const Tensor& x, Tensor& y) {
  const auto kernel = kernels().pointwise.unary;
  const auto* values = x.data<float>();
  auto* results = y.data<float>();
  for_ranges(context, y.count(), cycles_per_element(activation),
             [&](int64_t first, int64_t last) { kernel(activation, values + first, results + first, last - first); });
}

}  // namespace brnn
