#include "ops/layers/winograd.h"

#include <algorithm>
#include <array>

#include "ops/layers/linear.h"
#include "ops/layers/quantise.h"

namespace brnn {
namespace {

constexpr int64_t kLeastChannels = 16;
constexpr int64_t kMaxSide = 6;
// Larger tiles take four times the weights' memory. Past this, reading it costs more than the arithmetic saves.
constexpr int64_t kMaxLargeTileBytes = int64_t{12} << 20;
// Tiles for each pass over the weights.
constexpr int64_t kLeastTiles = 24;
constexpr int64_t kBlockFloats = 64 * 1024;

// Row p gives a three-tap filter's value at point p, divided by that point's Lagrange denominator.
std::vector<std::array<float, 3>> filter_transform(int64_t tile_size) {
  if (tile_size == 2) return {{1, 0, 0}, {0.5F, 0.5F, 0.5F}, {0.5F, -0.5F, 0.5F}, {0, 0, 1}};
  constexpr float kPoints[] = {0, kWinogradNear, -kWinogradNear, kWinogradFar, -kWinogradFar};
  std::vector<std::array<float, 3>> rows;
  for (const float point : kPoints) {
    float denominator = 1;
    for (const float other : kPoints) denominator *= other == point ? 1 : point - other;
    rows.push_back({1 / denominator, point / denominator, point * point / denominator});
  }
  rows.push_back({0, 0, 1});
  return rows;
}

// The weights that a direct convolution in this precision would use, so that a file quantised at conversion and one
// quantised at load agree.
Tensor rounded_weights(const StoredTensor& weights, Precision precision) {
  Tensor floats = weights.read();
  if (precision == Precision::fp32 || precision == weights.precision) return floats;
  const int64_t depth = weights.row_size();
  const Buffer values(depth * size_of(precision));
  for (int64_t row = 0; row < weights.shape[0]; ++row) {
    float* taps = floats.data<float>() + row * depth;
    const float scale = quantise_row(taps, depth, precision, values.data());
    StoredTensor{DType::float32, precision, {depth}, values.data(), reinterpret_cast<const std::byte*>(&scale)}
        .read_row(0, taps);
  }
  return floats;
}

void mix(const std::array<float, 3>& factors, const float* values, int64_t step, int64_t count, float* out) {
  for (int64_t at = 0; at < count; ++at) {
    out[at] = factors[0] * values[at] + factors[1] * values[step + at] + factors[2] * values[2 * step + at];
  }
}

// The pixels of a square whose corner is at (top, left), null where they fall outside the image.
template <class Float>
std::array<Float*, kMaxSide * kMaxSide> square(Float* image, int64_t height, int64_t width, int64_t channels,
                                               int64_t top, int64_t left, int64_t side) {
  std::array<Float*, kMaxSide * kMaxSide> pixels;
  auto* pixel = pixels.data();
  for (int64_t row = top; row < top + side; ++row) {
    for (int64_t column = left; column < left + side; ++column) {
      const bool inside = row >= 0 && row < height && column >= 0 && column < width;
      *pixel++ = inside ? image + (row * width + column) * channels : nullptr;
    }
  }
  return pixels;
}

}  // namespace

bool Winograd::pays(const Window& window, int64_t input_channels, int64_t output_channels) {
  const auto fits = [](const WindowAxis& axis) { return axis.kernel == 3 && axis.stride == 1 && axis.dilation == 1; };
  return fits(window.height()) && fits(window.width()) && std::min(input_channels, output_channels) >= kLeastChannels;
}

Winograd::Winograd(const StoredTensor& weights, Precision precision, WeightMemory memory) {
  const int64_t outputs = weights.shape[0];
  const int64_t channels = weights.shape[1] / 9;
  // The transforms magnify rounding errors about tenfold, so the points take the next wider type.
  const Precision point_precision = wider(precision);
  tile_size_ = kMaxSide * kMaxSide * outputs * channels * size_of(point_precision) <= kMaxLargeTileBytes ? 4 : 2;

  const Tensor filters = rounded_weights(weights, precision);
  const auto transform = filter_transform(tile_size_);
  std::vector<float> mixed_rows(static_cast<size_t>(outputs * 3 * channels));
  std::vector<float> point(static_cast<size_t>(outputs * channels));
  const StoredTensor stored = StoredTensor::of(Tensor::borrow(DType::float32, {outputs, channels}, point.data()));
  for (const auto& down : transform) {
    for (int64_t output = 0; output < outputs; ++output) {
      mix(down, filters.data<float>() + output * 9 * channels, 3 * channels, 3 * channels,
          mixed_rows.data() + output * 3 * channels);
    }
    for (const auto& across : transform) {
      for (int64_t output = 0; output < outputs; ++output) {
        mix(across, mixed_rows.data() + output * 3 * channels, channels, channels, point.data() + output * channels);
      }
      points_.emplace_back(stored, 0, outputs, point_precision, memory);
    }
  }
}

void Winograd::apply(Context& context, const Sliding& sliding, const float* x, const float* bias,
                     const Activation& activation, float* y) const {
  const WinogradKernels& kernel = tile_size_ == 4 ? kernels().windows.winograd4 : kernels().windows.winograd2;
  const WindowAxis& height = sliding.height;
  const WindowAxis& width = sliding.width;
  const int64_t channels = sliding.channels;
  const int64_t outputs = points_[0].columns();
  const int64_t points = std::ssize(points_);
  const int64_t across = ceil_div(width.output, tile_size_);
  const int64_t per_image = across * ceil_div(height.output, tile_size_);
  const int64_t tiles = sliding.images * per_image;
  context.count_multiply_adds(static_cast<double>(sliding.pixels()) * static_cast<double>(9 * channels * outputs));

  const int workers = context.workers_for(static_cast<double>(tiles * points) * points_[0].cycles_per_row());
  const int64_t fitting = std::max(kLeastTiles, kBlockFloats / (points * (channels + outputs)));
  // With few tiles, the threads share one block and split its points; else each takes whole blocks.
  const bool shares_block = tiles < workers * fitting;
  const int64_t blocks = shares_block ? 1 : round_up(ceil_div(tiles, fitting), workers);
  const int64_t block = std::min(tiles, round_up(ceil_div(tiles, blocks), 6));
  const WorkerScratch block_scratch(context, shares_block ? 1 : workers, [&](Carver& carver) {
    const Rows inputs = carver.take_rows(points * (block | 1), channels);
    return std::pair(inputs, carver.take_rows(points * (block | 1), outputs));
  });
  const WorkerScratch staging(context, workers,
                              [&](Carver& carver) { return points_[0].carve_staging(carver, block); });

  const auto run_block = [&](int64_t index, int owner) {
    const int64_t first = index * block;
    const int64_t count = std::min(block, tiles - first);
    const auto [inputs, products] = block_scratch[owner];
    const auto for_each = [&](int64_t tasks, Task task) {
      if (shares_block) return context.parallel(tasks, workers, task);
      for (int64_t at = 0; at < tasks; ++at) task(at, owner);
    };
    const auto place = [&](int64_t tile) {
      const int64_t within = (first + tile) % per_image;
      return std::array{(first + tile) / per_image, within / across * tile_size_, within % across * tile_size_};
    };
    for_each(count, [&, inputs = inputs](int64_t tile, int) {
      const auto [image, top, left] = place(tile);
      const auto pixels = square(x + image * height.input * width.input * channels, height.input, width.input, channels,
                                 height.origin(top), width.origin(left), tile_size_ + 2);
      kernel.to_points(pixels.data(), channels, inputs[tile], (block | 1) * inputs.stride);
    });
    for_each(points, [&, inputs = inputs, products = products](int64_t point, int worker) {
      const PackedMatrix& w = points_[static_cast<size_t>(point)];
      w.multiply(w.stage(inputs.from(point * (block | 1)), count, staging[worker]), count, {},
                 products.from(point * (block | 1)));
    });
    for_each(count, [&, products = products](int64_t tile, int) {
      const auto [image, top, left] = place(tile);
      const auto pixels = square(y + image * height.output * width.output * outputs, height.output, width.output,
                                 outputs, top, left, tile_size_);
      kernel.to_pixels(products[tile], (block | 1) * products.stride, bias, outputs, pixels.data());
      activate(activation, {pixels[0], width.output * outputs}, std::min(tile_size_, height.output - top),
               std::min(tile_size_, width.output - left) * outputs);
    });
  };
  context.parallel(ceil_div(tiles, block), shares_block ? 1 : workers, run_block);
}

}  // namespace brnn
