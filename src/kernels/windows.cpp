#include "kernels/windows.h"

#include "kernels/simd.h"

namespace brnn::BRNN_ISA {
namespace {

// Output pixels whose sums are in registers together.
constexpr int kPixels = 8;

// One vector of channels, or the last few.
template <bool Whole>
struct Channels {
  int64_t first;
  int64_t count;

  BRNN_INLINE Floats load(const float* pixel) const {
    return Whole ? BRNN_ISA::load(pixel + first) : load_part(pixel + first, count);
  }
  BRNN_INLINE void store(float* pixel, Floats values) const {
    Whole ? BRNN_ISA::store(pixel + first, values) : store_part(pixel + first, values, count);
  }
};

template <class Visit>
BRNN_INLINE void for_each_channels(int64_t channels, const Visit& visit) {
  int64_t first = 0;
  for (; first + kLanes <= channels; first += kLanes) visit(Channels<true>{first, kLanes});
  if (first < channels) visit(Channels<false>{first, channels - first});
}

// start(channels) is a pixel's first value; at(channels, row, tap) gives the function that folds that tap into it.
template <int Pixels, class Start, class At>
BRNN_INLINE void fold_pixels(const WindowRun& run, int64_t first, const Start& start, const At& at) {
  for_each_channels(run.channels, [&](auto channels) BRNN_INLINE_LAMBDA {
    Floats values[Pixels];
    unrolled<Pixels>([&](int pixel) BRNN_INLINE_LAMBDA { values[pixel] = start(channels); });
    for (int64_t row = 0; row < run.rows; ++row) {
      const float* x = run.x + first * run.pixel_step + row * run.row_step;
      for (int64_t tap = 0; tap < run.taps; ++tap, x += run.tap_step) {
        const auto fold = at(channels, row, tap);
        unrolled<Pixels>([&](int pixel) BRNN_INLINE_LAMBDA {
          values[pixel] = fold(values[pixel], channels.load(x + pixel * run.pixel_step));
        });
      }
    }
    unrolled<Pixels>([&](int pixel)
                         BRNN_INLINE_LAMBDA { channels.store(run.y + (first + pixel) * run.y_step, values[pixel]); });
  });
}

template <class Start, class At>
BRNN_INLINE void fold_windows(const WindowRun run, const Start& start, const At& at) {
  if (run.pixels < kPixels) {
    for (int64_t first = 0; first < run.pixels; ++first) fold_pixels<1>(run, first, start, at);
    return;
  }
  // The last eight overlap those before them.
  for (int64_t first = 0; first < run.pixels; first += kPixels) {
    fold_pixels<kPixels>(run, smaller(first, run.pixels - kPixels), start, at);
  }
}

// With a stride of one, neighbours share their taps: each input is loaded once and used `Taps` times.
// A row of taps at a time reads few enough streams for the prefetcher, and for a cache set when channels are many.
template <int Taps>
void slide_depthwise(const WindowRun run, const float* w, int64_t w_row_step, const float* bias) {
  for (int64_t next = 0; next < run.pixels; next += kPixels) {
    const int64_t first = smaller(next, run.pixels - kPixels);
    float* y = run.y + first * run.channels;
    for (int64_t row = 0; row < run.rows; ++row) {
      const float* x = run.x + first * run.channels + row * run.row_step;
      for_each_channels(run.channels, [&](auto channels) BRNN_INLINE_LAMBDA {
        Floats sums[kPixels];
        if (row == 0) {
          const Floats start = bias ? channels.load(bias) : Floats(0.0F);
          unrolled<kPixels>([&](int pixel) BRNN_INLINE_LAMBDA { sums[pixel] = start; });
        } else {
          unrolled<kPixels>([&](int pixel)
                                BRNN_INLINE_LAMBDA { sums[pixel] = channels.load(y + pixel * run.channels); });
        }
        Floats weights[Taps];
        unrolled<Taps>([&](int tap) BRNN_INLINE_LAMBDA {
          weights[tap] = channels.load(w + row * w_row_step + tap * run.channels);
        });
        unrolled<kPixels + Taps - 1>([&](int column) BRNN_INLINE_LAMBDA {
          Floats input = channels.load(x + column * run.channels);
          pin(input.data);
          unrolled<Taps>([&](int tap) BRNN_INLINE_LAMBDA {
            const int pixel = column - tap;
            if (pixel >= 0 && pixel < kPixels) sums[pixel] = xsimd::fma(input, weights[tap], sums[pixel]);
          });
        });
        unrolled<kPixels>([&](int pixel) BRNN_INLINE_LAMBDA { channels.store(y + pixel * run.channels, sums[pixel]); });
      });
    }
  }
}

void depthwise(const WindowRun& run, const float* w, int64_t w_row_step, const float* bias) {
  if (run.rows > 0 && run.pixels >= kPixels && run.pixel_step == run.channels && run.tap_step == run.channels) {
    if (run.taps == 3) return slide_depthwise<3>(run, w, w_row_step, bias);
    if (run.taps == 5) return slide_depthwise<5>(run, w, w_row_step, bias);
  }
  fold_windows(
      run, [=](auto channels) { return bias ? channels.load(bias) : Floats(0.0F); },
      [=, w_tap_step = run.channels](auto channels, int64_t row, int64_t tap) {
        const Floats weight = channels.load(w + row * w_row_step + tap * w_tap_step);
        return [=](Floats sum, Floats x) { return xsimd::fma(x, weight, sum); };
      });
}

void max_pool(const WindowRun& run) {
  fold_windows(
      run, [](auto) { return Floats(-__builtin_inff()); },
      [](auto, int64_t, int64_t) {
        return [](Floats best, Floats x) { return xsimd::select(xsimd::isnan(x), x, xsimd::max(best, x)); };
      });
}

void sum_pool(const WindowRun& run, float factor) {
  fold_windows(
      run, [](auto) { return Floats(0.0F); },
      [=](auto, int64_t, int64_t) { return [=](Floats sum, Floats x) { return xsimd::fma(x, Floats(factor), sum); }; });
}

void copy_patches(const WindowRun& window_run, int64_t y_row_step) {
  const WindowRun run = window_run;
  const bool is_dense = run.tap_step == run.channels;
  const int64_t pieces = is_dense ? 1 : run.taps;
  const int64_t length = is_dense ? run.taps * run.channels : run.channels;
  for (int64_t row = 0; row < run.rows; ++row) {
    for (int64_t piece = 0; piece < pieces; ++piece) {
      const float* x = run.x + row * run.row_step + piece * run.tap_step;
      float* y = run.y + row * y_row_step + piece * length;
      for (int64_t pixel = 0; pixel < run.pixels; ++pixel, x += run.pixel_step, y += run.y_step) {
        if (length < kLanes) {
          store_part(y, load_part(x, length), length);
          continue;
        }
        for (int64_t at = 0; at < length - kLanes; at += kLanes) store(y + at, load(x + at));
        store(y + length - kLanes, load(x + length - kLanes));
      }
    }
  }
}

// The transforms along one axis. Points are ordered 0, +near, -near, (+far, -far,) infinity.
struct Winograd2 {
  static constexpr int kOutputs = 2;
  static constexpr int kPoints = 4;

  BRNN_INLINE static void to_points(const Floats* d, Floats* out) {
    out[0] = d[0] - d[2];
    out[1] = d[2] + d[1];
    out[2] = d[2] - d[1];
    out[3] = d[3] - d[1];
  }
  BRNN_INLINE static void to_pixels(const Floats* m, Floats* out) {
    out[0] = m[0] + m[1] + m[2];
    out[1] = m[1] - m[2] + m[3];
  }
};

struct Winograd4 {
  static constexpr int kOutputs = 4;
  static constexpr int kPoints = 6;
  static constexpr float a = kWinogradNear;
  static constexpr float b = kWinogradFar;

  BRNN_INLINE static Floats scaled_sum(float factor, Floats x, Floats y) { return xsimd::fma(Floats(factor), x, y); }

  BRNN_INLINE static void to_points(const Floats* d, Floats* out) {
    const Floats near_even = scaled_sum(-b * b, d[2], d[4]);
    const Floats near_odd = scaled_sum(-b * b, d[1], d[3]);
    const Floats far_even = scaled_sum(-a * a, d[2], d[4]);
    const Floats far_odd = scaled_sum(-a * a, d[1], d[3]);
    out[0] = scaled_sum(-a * a, scaled_sum(-b * b, d[0], d[2]), near_even);
    out[1] = scaled_sum(a, near_odd, near_even);
    out[2] = scaled_sum(-a, near_odd, near_even);
    out[3] = scaled_sum(b, far_odd, far_even);
    out[4] = scaled_sum(-b, far_odd, far_even);
    out[5] = scaled_sum(-a * a, near_odd, scaled_sum(-b * b, d[3], d[5]));
  }
  BRNN_INLINE static void to_pixels(const Floats* m, Floats* out) {
    const Floats near_sum = m[1] + m[2];
    const Floats near_gap = m[1] - m[2];
    const Floats far_sum = m[3] + m[4];
    const Floats far_gap = m[3] - m[4];
    out[0] = m[0] + near_sum + far_sum;
    out[1] = scaled_sum(a, near_gap, far_gap * b);
    out[2] = scaled_sum(a * a, near_sum, far_sum * (b * b));
    out[3] = scaled_sum(a * a * a, near_gap, scaled_sum(b * b * b, far_gap, m[5]));
  }
};

// Applies `transform` down each column of an In x In tile, then along each row.
template <int In, int Out, class Read, class Transform, class Write>
BRNN_INLINE void transform_tile(const Read& read, const Transform& transform, const Write& write) {
  Floats half_done[In][Out];
  for (int column = 0; column < In; ++column) {
    Floats line[In];
    unrolled<In>([&](int row) BRNN_INLINE_LAMBDA { line[row] = read(row * In + column); });
    transform(line, half_done[column]);
  }
  for (int row = 0; row < Out; ++row) {
    Floats line[In];
    Floats done[Out];
    unrolled<In>([&](int column) BRNN_INLINE_LAMBDA { line[column] = half_done[column][row]; });
    transform(line, done);
    unrolled<Out>([&](int column) BRNN_INLINE_LAMBDA { write(row * Out + column, done[column]); });
  }
}

template <class Scheme>
void to_points(const float* const* pixels, int64_t channel_count, float* points, int64_t point_step) {
  for_each_channels(channel_count, [&](auto channels) BRNN_INLINE_LAMBDA {
    transform_tile<Scheme::kPoints, Scheme::kPoints>(
        [&](int pixel) BRNN_INLINE_LAMBDA { return pixels[pixel] ? channels.load(pixels[pixel]) : Floats(0.0F); },
        [](const Floats* line, Floats* out) BRNN_INLINE_LAMBDA { Scheme::to_points(line, out); },
        [&](int point, Floats values) BRNN_INLINE_LAMBDA { channels.store(points + point * point_step, values); });
  });
}

template <class Scheme>
void to_pixels(const float* points, int64_t point_step, const float* bias, int64_t channel_count,
               float* const* pixels) {
  for_each_channels(channel_count, [&](auto channels) BRNN_INLINE_LAMBDA {
    const Floats added = bias ? channels.load(bias) : Floats(0.0F);
    transform_tile<Scheme::kPoints, Scheme::kOutputs>(
        [&](int point) BRNN_INLINE_LAMBDA { return channels.load(points + point * point_step); },
        [](const Floats* line, Floats* out) BRNN_INLINE_LAMBDA { Scheme::to_pixels(line, out); },
        [&](int pixel, Floats values) BRNN_INLINE_LAMBDA {
          if (pixels[pixel]) channels.store(pixels[pixel], values + added);
        });
  });
}

}  // namespace

extern const WindowKernels kWindows = {depthwise,
                                       max_pool,
                                       sum_pool,
                                       copy_patches,
                                       {to_points<Winograd2>, to_pixels<Winograd2>},
                                       {to_points<Winograd4>, to_pixels<Winograd4>}};

}  // namespace brnn::BRNN_ISA
