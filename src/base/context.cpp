#include "base/context.h"

#include <algorithm>

namespace brnn {
namespace {

constexpr int64_t kDefaultMaxTensorBytes = int64_t{4} << 30;
constexpr int64_t kTensorBytesPerInputByte = 64;
constexpr int64_t kDefaultMaxLoopTrips = 10'000'000;
constexpr int64_t kMillisecondsPerQuestion = 20;

// The least work that is worth a thread: one that sleeps takes tens of microseconds to wake, and even one that
// spins has to fetch its data from the caller's cache.
constexpr double kCyclesPerSleepingWorker = 60'000;
constexpr double kCyclesPerSpinningWorker = 15'000;

}  // namespace

Context::Context(Workspace& workspace, ThreadPool& pool, const CallSettings& settings, int64_t input_bytes)
    : workspace_(workspace),
      pool_(pool),
      settings_(settings),
      max_tensor_bytes_(settings.max_tensor_bytes > 0
                            ? settings.max_tensor_bytes
                            : std::max(kDefaultMaxTensorBytes, kTensorBytesPerInputByte * input_bytes)) {}

Context::~Context() {
  if (has_pool_) pool_.release();
}

void Context::check_size(int64_t bytes) const {
  if (bytes < 0 || bytes > max_tensor_bytes_) {
    fail_input("a tensor of ", bytes, " bytes is past the limit of ", max_tensor_bytes_, " (max_tensor_bytes)");
  }
}

Tensor Context::allocate(DType dtype, const Shape& shape) {
  return {dtype, shape, scratch(shape.checked_count() * size_of(dtype))};
}

Buffer Context::scratch(int64_t bytes) {
  check_size(bytes);
  return workspace_.take(bytes);
}

int Context::workers_for(double cycles) {
  const double worthwhile = cycles / (has_pool_ ? kCyclesPerSpinningWorker : kCyclesPerSleepingWorker);
  if (pool_.threads() == 1 || worthwhile < 2) return 1;
  has_pool_ = has_pool_ || pool_.try_acquire();
  return has_pool_ ? static_cast<int>(std::min<double>(pool_.threads(), worthwhile)) : 1;
}

void Context::parallel(int64_t tasks, int workers, Task task) {
  const auto checked_task = [&](int64_t index, int worker) {
    if (index > 0) checkpoint();
    task(index, worker);
  };
  if (workers > 1 && tasks > 1) {
    pool_.run(tasks, workers, checked_task, [this] { checkpoint(); });
  } else {
    for (int64_t index = 0; index < tasks; ++index) checked_task(index, 0);
  }
}

void Context::checkpoint() {
  if (!settings_.should_stop) return;
  if (!stopped_ && std::this_thread::get_id() == caller_) {
    const int64_t now = platform::coarse_milliseconds();
    if (now < next_question_) return;
    // The first checkpoint only starts the clock, so a short call never asks.
    if (next_question_ != 0) stopped_ = float_mode_.call_outside(settings_.should_stop, settings_.user_data) != 0;
    next_question_ = now + kMillisecondsPerQuestion;
  }
  if (stopped_) throw Error(Fault::interrupted, "the call was interrupted");
}

void Context::count_loop_trip() {
  const int64_t limit = settings_.max_loop_trips > 0 ? settings_.max_loop_trips : kDefaultMaxLoopTrips;
  if (++loop_trips_ > limit) fail_input("the loops ran past the limit of ", limit, " trips (max_loop_trips)");
}

}  // namespace brnn
