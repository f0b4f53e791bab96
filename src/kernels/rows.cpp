#include "kernels/rows.h"

#include <cmath>

#include "kernels/simd.h"
#include "kernels/vector_math.h"

namespace brnn::BRNN_ISA {
namespace {

constexpr float kInfinity = __builtin_inff();

// Each fold has a neutral value, joins two vectors, and joins the lanes of one.
struct Sum {
  static constexpr float kNeutral = 0;
  BRNN_INLINE static Floats join(Floats a, Floats b) { return a + b; }
  BRNN_INLINE static float finish(Floats a) { return xsimd::reduce_add(a); }
};

// May lose a NaN, which softmax finds again in its sum.
struct QuickMax {
  static constexpr float kNeutral = -kInfinity;
  BRNN_INLINE static Floats join(Floats a, Floats b) { return xsimd::max(a, b); }
  BRNN_INLINE static float finish(Floats a) { return xsimd::reduce_max(a); }
};

template <bool IsMax>
struct Extreme {
  static constexpr float kNeutral = IsMax ? -kInfinity : kInfinity;
  BRNN_INLINE static Floats join(Floats a, Floats b) {
    return xsimd::select(xsimd::isnan(b), b, IsMax ? xsimd::max(a, b) : xsimd::min(a, b));
  }
  BRNN_INLINE static float finish(Floats a) {
    if (xsimd::any(xsimd::isnan(a))) return __builtin_nanf("");
    return IsMax ? xsimd::reduce_max(a) : xsimd::reduce_min(a);
  }
};

struct Product {
  static constexpr float kNeutral = 1;
  BRNN_INLINE static Floats join(Floats a, Floats b) { return a * b; }
  BRNN_INLINE static float finish(Floats a) { return xsimd::reduce_mul(a); }
};

// Joins term(first) ... term(last - 1) in four chains, which hide each other's latency.
template <class Fold, class Term>
BRNN_INLINE Floats fold_run(int64_t first, int64_t last, Term term) {
  const Floats neutral(Fold::kNeutral);
  Floats total = neutral;
  if (last - first >= 4) {
    Floats chains[4] = {neutral, neutral, neutral, neutral};
    for (; first + 4 <= last; first += 4) {
      unrolled<4>([&](int chain)
                      BRNN_INLINE_LAMBDA { chains[chain] = Fold::join(chains[chain], term(first + chain)); });
    }
    total = Fold::join(Fold::join(chains[0], chains[1]), Fold::join(chains[2], chains[3]));
  }
  for (; first < last; ++first) total = Fold::join(total, term(first));
  return total;
}

// Longer runs are halved, so that a sum's error grows with the logarithm of its length.
constexpr int64_t kVectorsPerRun = 128;
constexpr int64_t kRowsPerRun = 32;

template <class Fold, class Term>
[[gnu::noinline]] Floats fold_halves(int64_t first, int64_t last, const Term& term) {
  if (last - first <= kVectorsPerRun) return fold_run<Fold>(first, last, term);
  const int64_t middle = first + (last - first) / 8 * 4;
  const Floats front = fold_halves<Fold>(first, middle, term);
  return Fold::join(front, fold_halves<Fold>(middle, last, term));
}

// Rows of one length, as whole vectors and a tail. The tail stays in a register from one pass to the next.
class RowForm {
 public:
  BRNN_INLINE explicit RowForm(int64_t length)
      : vectors_(length / kLanes), tail_(length % kLanes), in_tail_(lane_numbers() < static_cast<float>(tail_)) {}

  BRNN_INLINE Floats load_tail(const float* row) const { return load_part(row + vectors_ * kLanes, tail_); }
  BRNN_INLINE Floats load_tail(Coefficients row) const {
    return row.step ? load_tail(row.values) : Floats(*row.values);
  }

  // term(column) gives the whole vector that starts there.
  template <class Fold, class Term>
  BRNN_INLINE float fold(Floats tail, Term term) const {
    Floats total = xsimd::select(in_tail_, tail, Floats(Fold::kNeutral));
    if (vectors_ == 0) return Fold::finish(total);
    const auto nth = [term](int64_t vector) BRNN_INLINE_LAMBDA { return term(vector * kLanes); };
    const Floats body = vectors_ < 4 ? fold_run<Fold>(0, vectors_, nth) : fold_halves<Fold>(0, vectors_, nth);
    return Fold::finish(Fold::join(total, body));
  }

  template <class Term>
  BRNN_INLINE void write(float* row, Floats tail, Term term) const {
    const int64_t end = vectors_ * kLanes;
#pragma GCC unroll 2
    for (int64_t column = 0; column < end; column += kLanes) store(row + column, term(column));
    store_part(row + end, tail, tail_);
  }

 private:
  BRNN_INLINE static Floats lane_numbers() {
    static constexpr float kNumbers[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load(kNumbers);
  }

  int64_t vectors_;
  int64_t tail_;
  Floats::batch_bool_type in_tail_;
};

// One value for each of some adjacent columns.
struct PerColumn {
  BRNN_INLINE Floats at(int64_t column) const { return load(values + column); }
  BRNN_INLINE void set(int64_t column, Floats vector) { store(values + column, vector); }

  alignas(64) float values[kMaxAdjacentLines];
};

// term(offset, column, count) gives the vector at an offset, which is in that column and has `count` columns left.
template <class Fold, class Term>
void fold_columns(const Lines& lines, int64_t first, int64_t last, PerColumn& totals, const Term& term) {
  const int64_t columns = lines.count;
  const int64_t stride = lines.stride;
  if (last - first <= kRowsPerRun) {
    for (int64_t column = 0; column < columns; column += kLanes) {
      totals.set(column, fold_run<Fold>(first, last, [=](int64_t row) BRNN_INLINE_LAMBDA {
                   return term(row * stride + column, column, columns - column);
                 }));
    }
    return;
  }
  const int64_t middle = first + (last - first) / 8 * 4;
  PerColumn rest;
  fold_columns<Fold>(lines, first, middle, totals, term);
  fold_columns<Fold>(lines, middle, last, rest, term);
  for (int64_t column = 0; column < columns; column += kLanes) {
    totals.set(column, Fold::join(totals.at(column), rest.at(column)));
  }
}

template <class Term>
BRNN_INLINE void write_columns(Lines lines, float* y, Term term) {
  const int64_t whole = lines.count / kLanes * kLanes;
  const int64_t tail = lines.count - whole;
  for (int64_t start = 0; start < lines.length * lines.stride; start += lines.stride) {
    for (int64_t column = 0; column < whole; column += kLanes) {
      store(y + start + column, term(start + column, column, kLanes));
    }
    if (tail > 0) store_part(y + start + whole, term(start + whole, whole, tail), tail);
  }
}

template <class Fold>
BRNN_INLINE float fold_row(const RowForm& form, const float* x, Floats tail) {
  return form.fold<Fold>(tail, [x](int64_t column) BRNN_INLINE_LAMBDA { return load(x + column); });
}

template <class Fold>
void fold_plain_columns(const float* x, const Lines& lines, PerColumn& totals) {
  fold_columns<Fold>(lines, 0, lines.length, totals, [x](int64_t offset, int64_t, int64_t count) BRNN_INLINE_LAMBDA {
    return load_up_to(x + offset, count);
  });
}

template <class Fold>
void fold_lines(const float* x, float* results, const Lines& lines) {
  if (lines.stride == 1) {
    const RowForm form(lines.length);
    for (int64_t line = 0; line < lines.count; ++line, x += lines.length) {
      results[line] = fold_row<Fold>(form, x, form.load_tail(x));
    }
    return;
  }
  PerColumn totals;
  fold_plain_columns<Fold>(x, lines, totals);
  std::memcpy(results, totals.values, static_cast<size_t>(lines.count) * sizeof(float));
}

void fold(FoldFn fn, const float* x, float* results, const Lines& lines) {
  switch (fn) {
    case FoldFn::sum:
      return fold_lines<Sum>(x, results, lines);
    case FoldFn::max:
      return fold_lines<Extreme<true>>(x, results, lines);
    case FoldFn::min:
      return fold_lines<Extreme<false>>(x, results, lines);
    case FoldFn::prod:
      return fold_lines<Product>(x, results, lines);
  }
}

// A row's three passes depend on each other, so each is made over several rows, whose chains then overlap.
constexpr int64_t kElementsPerGroup = 1024;
constexpr int64_t kMaxRowsPerGroup = 16;

int64_t rows_per_group(int64_t length) { return smaller(kMaxRowsPerGroup, 1 + kElementsPerGroup / length); }

template <bool Logarithm>
void softmax_rows(const float* x, float* y, int64_t rows, int64_t length) {
  const RowForm form(length);
  Floats tails[kMaxRowsPerGroup];
  float peaks[kMaxRowsPerGroup];
  float sums[kMaxRowsPerGroup];
  for (int64_t row = 0; row < rows; ++row) {
    tails[row] = form.load_tail(x + row * length);
    peaks[row] = fold_row<QuickMax>(form, x + row * length, tails[row]);
  }
  for (int64_t row = 0; row < rows; ++row) {
    const Floats peak(peaks[row]);
    const Floats tail_powers = exp(tails[row] - peak);
    if (!Logarithm) tails[row] = tail_powers;
    sums[row] = form.fold<Sum>(tail_powers, [=, start = row * length](int64_t column) BRNN_INLINE_LAMBDA {
      const Floats powers = exp(load(x + start + column) - peak);
      if (!Logarithm) store(y + start + column, powers);
      return powers;
    });
  }
  for (int64_t row = 0; row < rows; ++row, x += length, y += length) {
    const Floats peak(peaks[row]);
    const Floats total(Logarithm ? logf(sums[row]) : 1 / sums[row]);
    const auto result = [=](Floats v) BRNN_INLINE_LAMBDA { return Logarithm ? v - peak - total : v * total; };
    form.write(y, result(tails[row]),
               [=](int64_t column) BRNN_INLINE_LAMBDA { return result(load((Logarithm ? x : y) + column)); });
  }
}

void softmax_columns(const float* x, float* y, const Lines& lines, bool logarithm) {
  PerColumn peaks;
  PerColumn totals;
  fold_plain_columns<QuickMax>(x, lines, peaks);
  fold_columns<Sum>(lines, 0, lines.length, totals,
                    [=, &peaks](int64_t offset, int64_t column, int64_t count) BRNN_INLINE_LAMBDA {
                      const Floats shifted = load_up_to(x + offset, count) - peaks.at(column);
                      const Floats powers = exp(shifted);
                      store_up_to(y + offset, logarithm ? shifted : powers, count);
                      return powers;
                    });
  for (int64_t column = 0; column < lines.count; ++column) {
    totals.values[column] = logarithm ? logf(totals.values[column]) : 1 / totals.values[column];
  }
  write_columns(lines, y, [=, &totals](int64_t offset, int64_t column, int64_t count) BRNN_INLINE_LAMBDA {
    const Floats stored = load_up_to(y + offset, count);
    return logarithm ? stored - totals.at(column) : stored * totals.at(column);
  });
}

void softmax(const float* x, float* y, const Lines& lines, bool logarithm) {
  if (lines.stride != 1) return softmax_columns(x, y, lines, logarithm);
  const int64_t group = rows_per_group(lines.length);
  for (int64_t first = 0; first < lines.count; first += group) {
    const int64_t start = first * lines.length;
    (logarithm ? softmax_rows<true> : softmax_rows<false>)(x + start, y + start, smaller(group, lines.count - first),
                                                           lines.length);
  }
}

BRNN_INLINE Floats read(Coefficients coefficients, int64_t first, int64_t count) {
  return coefficients.step ? load_up_to(coefficients.values + first, count) : Floats(*coefficients.values);
}

BRNN_INLINE Floats squared(Floats x) { return x * x; }

// The variance comes from a second pass, around the mean: one pass would lose it when the mean is large.
void normalise_rows(const float* x, float* y, int64_t rows, int64_t length, float epsilon, Coefficients scale,
                    Coefficients bias) {
  const RowForm form(length);
  const auto size = static_cast<float>(length);
  float means[kMaxRowsPerGroup];
  float gains[kMaxRowsPerGroup];
  for (int64_t row = 0; row < rows; ++row) {
    means[row] = fold_row<Sum>(form, x + row * length, form.load_tail(x + row * length)) / size;
  }
  for (int64_t row = 0; row < rows; ++row) {
    const Floats mean(means[row]);
    const float* values = x + row * length;
    const float spread = form.fold<Sum>(squared(form.load_tail(values) - mean), [=](int64_t column) BRNN_INLINE_LAMBDA {
      return squared(load(values + column) - mean);
    });
    gains[row] = 1 / sqrtf(spread / size + epsilon);
  }
  for (int64_t row = 0; row < rows; ++row, x += length, y += length) {
    const auto unit = [mean = Floats(means[row]), gain = Floats(gains[row])](Floats v)
                          BRNN_INLINE_LAMBDA { return (v - mean) * gain; };
    form.write(y, xsimd::fma(unit(form.load_tail(x)), form.load_tail(scale), form.load_tail(bias)),
               [=](int64_t column) BRNN_INLINE_LAMBDA {
                 return xsimd::fma(unit(load(x + column)), read(scale, column, kLanes), read(bias, column, kLanes));
               });
  }
}

void normalise_columns(const float* x, float* y, const Lines& lines, float epsilon, Coefficients scale,
                       Coefficients bias) {
  const Floats size(static_cast<float>(lines.length));
  PerColumn means;
  PerColumn gains;
  PerColumn offsets;
  fold_plain_columns<Sum>(x, lines, means);
  for (int64_t column = 0; column < lines.count; column += kLanes) means.set(column, means.at(column) / size);
  const auto centred = [x, &means](int64_t offset, int64_t column, int64_t count)
                           BRNN_INLINE_LAMBDA { return load_up_to(x + offset, count) - means.at(column); };
  fold_columns<Sum>(lines, 0, lines.length, gains,
                    [=](int64_t offset, int64_t column, int64_t count)
                        BRNN_INLINE_LAMBDA { return squared(centred(offset, column, count)); });
  for (int64_t column = 0; column < lines.count; column += kLanes) {
    gains.set(column, read(scale, column, lines.count - column) / xsimd::sqrt(gains.at(column) / size + epsilon));
    offsets.set(column, read(bias, column, lines.count - column));
  }
  write_columns(lines, y, [&, centred](int64_t offset, int64_t column, int64_t count) BRNN_INLINE_LAMBDA {
    return xsimd::fma(centred(offset, column, count), gains.at(column), offsets.at(column));
  });
}

void normalise(const float* x, float* y, const Lines& lines, float epsilon, Coefficients scale, Coefficients bias) {
  if (lines.stride != 1) return normalise_columns(x, y, lines, epsilon, scale, bias);
  const int64_t group = rows_per_group(lines.length);
  for (int64_t first = 0; first < lines.count; first += group) {
    const int64_t start = first * lines.length;
    normalise_rows(x + start, y + start, smaller(group, lines.count - first), lines.length, epsilon, scale, bias);
  }
}

int64_t find(const float* x, int64_t count, float value) {
  for (int64_t place = 0; place < count; place += kLanes) {
    const Floats vector = load_up_to(x + place, count - place);
    const uint64_t matches = (vector == value || xsimd::isnan(vector)).mask();
    if (matches != 0) return smaller(place + __builtin_ctzll(matches), count);
  }
  return count;
}

// Both sizes are at least a vector's. The last square of each axis overlaps the one before it.
template <class Vector>
void transpose_squares(const float* x, int64_t x_stride, float* y, int64_t y_stride, int64_t rows, int64_t columns) {
  constexpr int kSide = Vector::size;
  for (int64_t next_row = 0; next_row < rows; next_row += kSide) {
    const int64_t row = smaller(next_row, rows - kSide);
    for (int64_t next_column = 0; next_column < columns; next_column += kSide) {
      const int64_t column = smaller(next_column, columns - kSide);
      Vector square[kSide];
      unrolled<kSide>([&](int line) BRNN_INLINE_LAMBDA {
        square[line] = Vector::load_unaligned(x + (column + line) * x_stride + row);
      });
      xsimd::transpose(square, square + kSide);
      unrolled<kSide>([&](int line)
                          BRNN_INLINE_LAMBDA { square[line].store_unaligned(y + (row + line) * y_stride + column); });
    }
  }
}

void transpose(const float* x, int64_t x_stride, float* y, int64_t y_stride, int64_t rows, int64_t columns) {
  const int64_t side = smaller(rows, columns);
#if XSIMD_WITH_AVX2
  if (side >= 8) return transpose_squares<xsimd::batch<float, xsimd::avx2>>(x, x_stride, y, y_stride, rows, columns);
#endif
  if (side >= 4) return transpose_squares<xsimd::make_sized_batch_t<float, 4>>(x, x_stride, y, y_stride, rows, columns);
  if (rows < columns) {
    for (int64_t row = 0; row < rows; ++row) {
#pragma GCC unroll 4
      for (int64_t column = 0; column < columns; ++column) y[row * y_stride + column] = x[column * x_stride + row];
    }
    return;
  }
  for (int64_t column = 0; column < columns; ++column) {
#pragma GCC unroll 4
    for (int64_t row = 0; row < rows; ++row) y[row * y_stride + column] = x[column * x_stride + row];
  }
}

}  // namespace

extern const RowKernels kRows = {
    .fold = fold, .softmax = softmax, .normalise = normalise, .find = find, .transpose = transpose};

}  // namespace brnn::BRNN_ISA
