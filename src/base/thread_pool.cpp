#include "base/thread_pool.h"

#include <chrono>
#include <condition_variable>
#include <exception>
#include <memory>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "base/memory.h"
#include "base/platform.h"
#include "base/shape.h"

namespace brnn {
namespace {

// Spins between looks at the clock: some microseconds.
constexpr int kSpinsPerRound = 256;
// A worker that has had no job for this long sleeps, even within a call.
constexpr std::chrono::microseconds kMaxSpin{1000};

}  // namespace

// The threads, and all that they share. A child of fork() abandons its parent's, whose locks may be held for ever.
class ThreadPool::Crew {
 public:
  explicit Crew(int threads) : shares_(static_cast<size_t>(threads)) {}
  Crew(const Crew&) = delete;
  Crew& operator=(const Crew&) = delete;
  ~Crew() {
    quitting_ = true;
    announce();
    for (std::thread& thread : threads_) thread.join();
  }

  bool is_inherited() const { return generation_ != platform::process_generation(); }
  bool try_acquire() { return !acquired_.exchange(true); }
  void release() { acquired_ = false; }

  void run(int64_t tasks, int workers, Task task, FunctionRef<void()> while_waiting) {
    hire(workers - 1);
    task_ = &task;
    workers_ = workers;
    for (int worker = 0; worker < workers; ++worker) {
      shares_[worker].next.store(ceil_div(tasks * worker, workers), std::memory_order_relaxed);
      shares_[worker].end = ceil_div(tasks * (worker + 1), workers);
    }
    open_ = true;
    announce();
    work(0);
    open_ = false;
    for (int spins = 1; working_ > 0; ++spins) {
      platform::relax();
      if (spins % kSpinsPerRound != 0) continue;
      spins = 0;
      attempt(while_waiting);
      std::this_thread::yield();
    }
    if (failed_.exchange(false)) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  // Neighbouring tasks go to one thread, and the same part of each job: what one layer wrote, the next finds in cache.
  struct alignas(kCacheLine) Share {
    std::atomic<int64_t> next{0};
    int64_t end = 0;
  };

  void hire(int count) {
    try {
      for (int worker = static_cast<int>(threads_.size()) + 1; worker <= count; ++worker) {
        threads_.emplace_back([this, worker, seen = job_.load()] { serve(worker, seen); });
      }
    } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): those that exist do all the tasks
    }
  }

  void announce() {
    ++job_;
    if (sleepers_ == 0) return;
    {
      const std::scoped_lock wait_for_sleepers(mutex_);
    }
    wake_.notify_all();
  }

  void serve(int worker, uint64_t seen) {
    const platform::FloatMode mode;
    while (!quitting_) {
      await_job(seen);
      seen = job_;
      // Counted first, so that the caller either waits for this thread or is seen to have closed the job.
      ++working_;
      if (open_ && worker < workers_) work(worker);
      --working_;
    }
  }

  void await_job(uint64_t seen) {
    const auto deadline = std::chrono::steady_clock::now() + kMaxSpin;
    for (int spins = 1; acquired_; ++spins) {
      if (job_ != seen) return;
      platform::relax();
      if (spins % kSpinsPerRound != 0) continue;
      if (std::chrono::steady_clock::now() > deadline) break;
      std::this_thread::yield();
    }
    std::unique_lock lock(mutex_);
    ++sleepers_;
    wake_.wait(lock, [&] { return job_ != seen || quitting_; });
    --sleepers_;
  }

  // Its own share first, then what is left of the others'.
  void work(int worker) {
    attempt([&] {
      for (int turn = 0; turn < workers_; ++turn) {
        Share& share = shares_[(worker + turn) % workers_];
        for (int64_t index = share.next++; index < share.end && !failed_; index = share.next++) (*task_)(index, worker);
      }
    });
  }

  void attempt(FunctionRef<void()> action) {
    try {
      action();
    } catch (...) {
      if (!failed_.exchange(true)) failure_ = std::current_exception();
    }
  }

  const uint32_t generation_ = platform::process_generation();
  std::vector<Share> shares_;
  std::vector<std::thread> threads_;
  std::mutex mutex_;
  std::condition_variable wake_;
  std::exception_ptr failure_;
  const Task* task_ = nullptr;
  int workers_ = 0;
  std::atomic<int> sleepers_{0};
  std::atomic<int> working_{0};
  std::atomic<uint64_t> job_{0};
  std::atomic<bool> open_{false};
  std::atomic<bool> failed_{false};
  std::atomic<bool> acquired_{false};
  std::atomic<bool> quitting_{false};
};

ThreadPool::~ThreadPool() {
  const Crew* crew = crew_;
  if (crew && !crew->is_inherited()) delete crew;
}

bool ThreadPool::try_acquire() {
  Crew* crew = crew_;
  if (!crew || crew->is_inherited()) {
    auto fresh = std::make_unique<Crew>(threads_);
    if (crew_.compare_exchange_strong(crew, fresh.get())) crew = fresh.release();
  }
  return crew->try_acquire();
}

void ThreadPool::release() { crew_.load()->release(); }

void ThreadPool::run(int64_t tasks, int workers, Task task, FunctionRef<void()> while_waiting) {
  crew_.load()->run(tasks, workers, task, while_waiting);
}

}  // namespace brnn
