#include <algorithm>
#include <cmath>
#include <numeric>

#include "kernels/kernels.h"
#include "support.h"

namespace brnn::test {
namespace {

using Line = std::vector<double>;

// Random rows or columns. The second line holds a NaN.
struct Sample {
  explicit Sample(const Lines& given, float centre = 0, float spread = 4)
      : lines(given), x(random_floats(given.length * std::max(given.count, given.stride), spread)) {
    for (float& value : x) value += centre;
    if (lines.count > 1) x[at(1, lines.length / 2)] = NAN;
  }

  int64_t at(int64_t line, int64_t place) const {
    return lines.stride == 1 ? line * lines.length + place : place * lines.stride + line;
  }

  Line line(int64_t index) const {
    Line values;
    for (int64_t place = 0; place < lines.length; ++place) values.push_back(x[at(index, place)]);
    return values;
  }

  // x, with each line changed and all between them as it was.
  Line changed(const std::function<void(Line&, int64_t index)>& change) const {
    Line result(x.begin(), x.end());
    for (int64_t index = 0; index < lines.count; ++index) {
      Line values = line(index);
      change(values, index);
      for (int64_t place = 0; place < lines.length; ++place) result[at(index, place)] = values[place];
    }
    return result;
  }

  Lines lines;
  Floats x;
};

void for_each_layout(const std::function<void(const Lines&)>& check) {
  for (const int64_t length : {1, 2, 7, 8, 16, 17, 33, 70, 2100}) {
    for (const int64_t count : {int64_t{1}, int64_t{3}, int64_t{19}, length < 100 ? kMaxAdjacentLines : 2}) {
      CAPTURE(length);
      CAPTURE(count);
      check({count, length, 1});
      check({count, length, count + 2});
    }
  }
}

double sum_of(const Line& line) { return std::accumulate(line.begin(), line.end(), 0.0); }

double naive_fold(FoldFn fn, const Line& line) {
  if (fn == FoldFn::sum || std::isnan(sum_of(line))) return sum_of(line);
  if (fn == FoldFn::prod) return std::accumulate(line.begin(), line.end(), 1.0, std::multiplies{});
  return fn == FoldFn::max ? std::ranges::max(line) : std::ranges::min(line);
}

}  // namespace

TEST_SUITE_BEGIN("kernels");

TEST_CASE("folds match naive ones, and keep a NaN in its line") {
  for_each_layout([](const Lines& lines) {
    for (const FoldFn fn : {FoldFn::sum, FoldFn::max, FoldFn::min, FoldFn::prod}) {
      const Sample sample(lines, fn == FoldFn::max ? -1 : 1, 0.01F);
      Floats got(lines.count);
      Line want;
      kernels().rows.fold(fn, sample.x.data(), got.data(), lines);
      for (int64_t line = 0; line < lines.count; ++line) want.push_back(naive_fold(fn, sample.line(line)));
      CHECK(worst_error(got, want) < 1e-5);
    }
  });
}

TEST_CASE("a long sum stays accurate") {
  const Floats x(600'000, 0.1F);
  Floats sums(3);
  kernels().rows.fold(FoldFn::sum, x.data(), sums.data(), {1, 600'000, 1});
  kernels().rows.fold(FoldFn::sum, x.data(), sums.data() + 1, {2, 300'000, 2});
  CHECK(worst_error(sums, Line{60'000, 30'000, 30'000}) < 1e-6);
}

TEST_CASE("softmax matches a naive one, far from zero too") {
  for_each_layout([](const Lines& lines) {
    for (const bool logarithm : {false, true}) {
      Sample sample(lines, -500);
      if (lines.length > 2) sample.x[0] = -INFINITY;
      const Line want = sample.changed([&](Line& line, int64_t) {
        double total = 0;
        for (const double value : line) total += std::exp(value);
        for (double& value : line) value = logarithm ? value - std::log(total) : std::exp(value) / total;
      });
      kernels().rows.softmax(sample.x.data(), sample.x.data(), lines, logarithm);
      CHECK(worst_error(sample.x, want) < 1e-6);
    }
  });
}

TEST_CASE("normalisation matches a naive one") {
  for_each_layout([](const Lines& lines) {
    Sample sample(lines, 20);
    const Floats scales = random_floats(lines.stride == 1 ? lines.length : lines.count);
    const float bias = 0.5;
    const Line want = sample.changed([&](Line& line, int64_t index) {
      const double mean = sum_of(line) / static_cast<double>(lines.length);
      double variance = 0;
      for (const double value : line) variance += (value - mean) * (value - mean) / static_cast<double>(lines.length);
      for (int64_t place = 0; place < lines.length; ++place) {
        line[place] =
            (line[place] - mean) / std::sqrt(variance + 0.25) * scales[lines.stride == 1 ? place : index] + bias;
      }
    });
    kernels().rows.normalise(sample.x.data(), sample.x.data(), lines, 0.25, {scales.data(), 1}, {&bias, 0});
    CHECK(worst_error(sample.x, want) < 1e-5);
  });
}

TEST_CASE("find stops at the first match or NaN") {
  for (int64_t place = 0; place < 40; ++place) {
    for (const float planted : {3.0F, NAN}) {
      Floats x = random_floats(41);
      x[place] = x.back() = planted;
      CHECK(kernels().rows.find(x.data(), 41, 3) == place);
      CHECK(kernels().rows.find(x.data(), place, 3) == place);
    }
  }
}

TEST_CASE("transposition moves every element, and no other") {
  for (const int64_t rows : {1, 3, 4, 7, 8, 13, 33}) {
    for (const int64_t columns : {1, 2, 5, 8, 16, 21}) {
      const Floats x = random_floats(columns * rows);
      Floats got(rows * (columns + 1));
      Floats want = got;
      for (int64_t index = 0; index < rows * columns; ++index)
        want[index % rows * (columns + 1) + index / rows] = x[index];
      kernels().rows.transpose(x.data(), rows, got.data(), columns + 1, rows, columns);
      CHECK(worst_error(got, want) == 0);
    }
  }
}

TEST_SUITE_END();

}  // namespace brnn::test
