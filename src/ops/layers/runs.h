#pragma once

#include <algorithm>

#include "base/context.h"
#include "ops/layers/linear.h"
#include "ops/layers/window.h"

namespace brnn {

// Computes a layer in which each output channel reads only its own input channel, a run at a time.
template <class Compute>
void compute_runs(Context& context, const Sliding& sliding, const float* x, float* y, const Activation& activation,
                  const Compute& compute) {
  // A task's outputs are still in cache for the activation.
  constexpr int64_t kTaskFloats = 16 * 1024;
  const int64_t channels = sliding.channels;
  const int64_t pixels = sliding.pixels();
  const int64_t block = round_up(ceil_div(kTaskFloats, channels), 8);
  const double taps = static_cast<double>(pixels * channels) * static_cast<double>(sliding.taps());
  context.parallel(ceil_div(pixels, block), context.workers_for(taps / 8), [&](int64_t task, int) {
    const int64_t first = task * block;
    const int64_t count = std::min(block, pixels - first);
    sliding.for_each_run(x, first, count, [&](WindowRun& run, const RunPlace& place) {
      run.y = y + place.pixel * channels;
      run.y_step = channels;
      compute(run, place);
    });
    activate(activation, {y + first * channels, channels}, count, channels);
  });
}

}  // namespace brnn
