#pragma once

#include <atomic>
#include <cstdint>
#include <thread>

#include "base/memory.h"
#include "base/platform.h"
#include "base/tensor.h"
#include "base/thread_pool.h"

namespace brnn {

// What holds for every call on a model. brnn_rt.h describes each field.
struct CallSettings {
  int64_t max_tensor_bytes = 0;
  int64_t max_loop_trips = 0;
  int (*should_stop)(void*) = nullptr;
  void* user_data = nullptr;
};

// One call from the user, on the stack of the thread that made it: memory, workers, limits and the floating-point
// mode. Only checkpoint() may be used from inside a parallel task.
class Context {
 public:
  Context(Workspace& workspace, ThreadPool& pool, const CallSettings& settings, int64_t input_bytes = 0);
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;
  ~Context();

  // Uninitialised. Both refuse a size past the limit.
  Tensor allocate(DType dtype, const Shape& shape);
  Buffer scratch(int64_t bytes);

  // How many threads pay for a job of about this many processor cycles.
  int workers_for(double cycles);
  // Runs tasks 0 to `tasks` - 1 on up to `workers` threads, a number from workers_for().
  void parallel(int64_t tasks, int workers, Task task);

  // Throws if the user wants the call to stop. Long work calls this at least every few milliseconds.
  void checkpoint();
  void count_loop_trip();

  // For the profile: what the layers have done so far.
  void count_multiply_adds(double count) { multiply_adds_ += count; }
  double multiply_adds() const { return multiply_adds_; }

 private:
  void check_size(int64_t bytes) const;

  platform::FloatMode float_mode_;
  Workspace& workspace_;
  ThreadPool& pool_;
  const CallSettings& settings_;
  int64_t max_tensor_bytes_;
  int64_t loop_trips_ = 0;
  int64_t next_question_ = 0;
  double multiply_adds_ = 0;
  std::thread::id caller_ = std::this_thread::get_id();
  std::atomic<bool> stopped_{false};
  bool has_pool_ = false;
};

}  // namespace brnn
