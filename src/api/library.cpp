// What needs no model.
#include <algorithm>
#include <chrono>

#include "api/handles.h"
#include "kernels/kernels.h"
#include "ops/layers/quantise.h"

using namespace brnn;       // NOLINT(google-build-using-namespace)
using namespace brnn::api;  // NOLINT(google-build-using-namespace)

const char* brnn_version() { return BRNN_VERSION; }

brnn_status brnn_isa(const char** name) {
  return guarded([&] { required(name, "name") = kernels().isa; });
}

const char* brnn_available_isa(size_t index) {
  const char* name = nullptr;
  guarded([&] { name = available_isa(index); });
  return name;
}

brnn_status brnn_quantise(const float* weights, int64_t rows, int64_t columns, brnn_precision precision, void* values,
                          float* scales) {
  return guarded([&] {
    const Precision type = read_precision(precision).value_or(Precision::fp32);
    if (type == Precision::fp32) fail_input("expected int16 or int8 to quantise to");
    if (Shape{rows, columns}.checked_count() == 0) return;
    const float* matrix = &required(weights, "weights");
    std::byte* integers = &required(static_cast<std::byte*>(values), "values");
    required(scales, "scales");
    const platform::FloatMode mode;
    for (int64_t row = 0; row < rows; ++row) {
      scales[row] = quantise_row(matrix + row * columns, columns, type, integers + row * columns * size_of(type));
    }
  });
}

brnn_status brnn_measure_peak(brnn_precision precision, double* multiply_adds_per_second) {
  return guarded([&] {
    constexpr int kTrials = 100;
    constexpr int64_t kRounds = 2000;
    const MatrixKernel& kernel =
        kernels().matrix.by_precision[static_cast<int>(read_precision(precision).value_or(Precision::fp32))];
    double& best = required(multiply_adds_per_second, "multiply_adds_per_second") = 0;
    for (int trial = 0; trial < kTrials; ++trial) {
      const auto start = std::chrono::steady_clock::now();
      const auto done = static_cast<double>(kernel.spin(kRounds));
      best = std::max(best, done / std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
    }
  });
}
