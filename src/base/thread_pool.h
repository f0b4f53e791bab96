#pragma once

#include <atomic>
#include <cstdint>

#include "base/function_ref.h"

namespace brnn {

// Does task `index`. `worker` tells the threads apart, for their scratch memory; the calling thread is worker 0.
using Task = FunctionRef<void(int64_t index, int worker)>;

// Workers for one call at a time. They start on first use, spin between the jobs of a call, and sleep between calls.
class ThreadPool {
 public:
  explicit ThreadPool(int threads) : threads_(threads) {}
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  int threads() const { return threads_; }

  // False if another call has the workers.
  bool try_acquire();
  void release();

  // Shares the tasks among up to `workers` threads, and rethrows the first failure. A worker that is slow to wake
  // delays nothing: the others take its tasks. `while_waiting` runs now and then once the caller has none left.
  void run(int64_t tasks, int workers, Task task, FunctionRef<void()> while_waiting);

 private:
  class Crew;

  int threads_;
  std::atomic<Crew*> crew_{nullptr};
};

}  // namespace brnn
