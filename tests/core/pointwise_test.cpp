#include <algorithm>
#include <cfloat>
#include <cmath>

#include "kernels/kernels.h"
#include "support.h"

namespace brnn::test {
namespace {

constexpr double kAlpha = 0.25;
constexpr double kBeta = 0.75;

// These keep a NaN in x.
double at_least(double x, double least) { return x < least ? least : x; }
double between(double x, double least, double most) { return x > most ? most : at_least(x, least); }

const std::pair<UnaryFn, double (*)(double)> kUnary[] = {
    {UnaryFn::identity, [](double x) { return x; }},
    {UnaryFn::relu, [](double x) { return at_least(x, 0); }},
    {UnaryFn::leaky_relu, [](double x) { return x < 0 ? kAlpha * x : x; }},
    {UnaryFn::thresholded_relu, [](double x) { return x <= kAlpha ? 0 : x; }},
    {UnaryFn::elu, [](double x) { return x > 0 ? x : kAlpha * std::expm1(x); }},
    {UnaryFn::sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); }},
    {UnaryFn::hard_sigmoid, [](double x) { return between(kAlpha * x + kBeta, 0, 1); }},
    {UnaryFn::hard_swish, [](double x) { return x * between(x / 6 + 0.5, 0, 1); }},
    {UnaryFn::swish, [](double x) { return x / (1 + std::exp(-x)); }},
    {UnaryFn::tanh, [](double x) { return std::tanh(x); }},
    {UnaryFn::scaled_tanh, [](double x) { return kAlpha * std::tanh(kBeta * x); }},
    {UnaryFn::softplus, [](double x) { return at_least(x, 0) + std::log1p(std::exp(-std::abs(x))); }},
    {UnaryFn::softsign, [](double x) { return x / (1 + std::abs(x)); }},
    {UnaryFn::gelu, [](double x) { return x * (1 + std::erf(x / std::sqrt(2.0))) / 2; }},
    {UnaryFn::erf, [](double x) { return std::erf(x); }},
    {UnaryFn::affine, [](double x) { return kAlpha * x + kBeta; }},
    {UnaryFn::clip, [](double x) { return between(x, kAlpha, kBeta); }},
    {UnaryFn::exp, [](double x) { return std::exp(x); }},
    {UnaryFn::log, [](double x) { return std::log(x); }},
    {UnaryFn::sqrt, [](double x) { return std::sqrt(x); }},
    {UnaryFn::square, [](double x) { return x * x; }},
    {UnaryFn::cube, [](double x) { return x * x * x; }},
    {UnaryFn::atan, [](double x) { return std::atan(x); }},
    {UnaryFn::reciprocal, [](double x) { return 1 / x; }},
    {UnaryFn::sin, [](double x) { return std::sin(x); }},
    {UnaryFn::cos, [](double x) { return std::cos(x); }},
    {UnaryFn::floor, [](double x) { return std::floor(x); }},
    {UnaryFn::ceil, [](double x) { return std::ceil(x); }},
    {UnaryFn::round, [](double x) { return std::nearbyint(x); }},
    {UnaryFn::abs, [](double x) { return std::abs(x); }},
    {UnaryFn::neg, [](double x) { return -x; }},
    {UnaryFn::sign, [](double x) { return between(x * 1e300, -1, 1); }},
};

const std::pair<BinaryFn, float (*)(float, float)> kBinary[] = {
    {BinaryFn::add, [](float a, float b) { return a + b; }},
    {BinaryFn::sub, [](float a, float b) { return a - b; }},
    {BinaryFn::mul, [](float a, float b) { return a * b; }},
    {BinaryFn::div, [](float a, float b) { return a / b; }},
    {BinaryFn::min, [](float a, float b) { return std::isnan(a + b) ? NAN : std::min(a, b); }},
    {BinaryFn::max, [](float a, float b) { return std::isnan(a + b) ? NAN : std::max(a, b); }},
    {BinaryFn::prelu, [](float a, float b) { return a < 0 ? a * b : a; }},
};

Floats awkward_values() {
  Floats values;
  for (const float value :
       {0.0F, 0.25F, 0.5F, 1.5F, 2.5F, 1e-30F, 87.0F, 88.5F, 89.0F, 8388607.5F, 3e9F, 1e30F, FLT_MAX, INFINITY, NAN}) {
    values.insert(values.end(), {value, -value});
  }
  for (const float scale : {0.01F, 1.0F, 6.0F, 100.0F})
    std::ranges::copy(random_floats(251, scale), std::back_inserter(values));
  return values;
}

Floats apply(UnaryFn fn, Floats values) {
  kernels().pointwise.unary({fn, kAlpha, kBeta}, values.data(), values.data(), std::ssize(values));
  return values;
}

// An operand with the strides of a matrix, a row, a column or a scalar.
struct Operand {
  Operand(int form, int64_t rows, int64_t columns)
      : row_size(form & 1 ? 1 : columns), values(random_floats((form & 2 ? 1 : rows) * row_size)), form(form) {
    if (values.size() > 4) values[form + 1] = NAN;
  }
  Plane plane() const { return {values.data(), form & 2 ? 0 : row_size, form & 1 ? 0 : 1}; }
  float at(int64_t row, int64_t column) const {
    return values[row * plane().row_stride + column * plane().column_stride];
  }

  int64_t row_size;
  Floats values;
  int form;
};

}  // namespace

TEST_SUITE_BEGIN("kernels");

TEST_CASE("unary functions match the C library, at the ends of float32 too") {
  const Floats x = awkward_values();
  for (const auto& entry : kUnary) {
    CAPTURE(entry.first);
    std::vector<double> want(x.size());
    std::ranges::transform(x, want.begin(), entry.second);
    CHECK(worst_error(apply(entry.first, x), want) < 1e-6);
  }
}

TEST_CASE("a unary result does not depend on its place or its neighbours") {
  const Floats x = awkward_values();
  for (const auto& entry : kUnary) {
    CAPTURE(entry.first);
    Floats in_pieces;
    for (int64_t first = 0, size = 1; first < std::ssize(x); first += size++) {
      const Floats piece(x.begin() + first, x.begin() + std::min(first + size, std::ssize(x)));
      std::ranges::copy(apply(entry.first, piece), std::back_inserter(in_pieces));
    }
    CHECK(worst_error(in_pieces, apply(entry.first, x)) == 0);
  }
}

TEST_CASE("binary functions are exact in every form of broadcasting") {
  const std::pair<int, int> forms[] = {{0, 0}, {0, 1}, {0, 2}, {0, 3}, {1, 0}, {2, 0}, {3, 0}, {1, 2}, {2, 1}};
  const std::pair<int64_t, int64_t> sizes[] = {{1, 1},  {3, 16},  {2, 53},  {70, 2},
                                               {65, 7}, {17, 11}, {64, 23}, {66, 47}};
  for (const auto& [fn, reference] : kBinary) {
    for (const auto& [form_a, form_b] : forms) {
      for (const auto& [rows, columns] : sizes) {
        const Operand a(form_a, rows, columns);
        const Operand b(form_b, rows, columns);
        Floats got(rows * columns);
        Floats want;
        kernels().pointwise.binary(fn, a.plane(), b.plane(), got.data(), rows, columns);
        for (int64_t index = 0; index < rows * columns; ++index) {
          want.push_back(reference(a.at(index / columns, index % columns), b.at(index / columns, index % columns)));
        }
        CHECK(worst_error(got, want) == 0);
      }
    }
  }
}

TEST_SUITE_END();

}  // namespace brnn::test
