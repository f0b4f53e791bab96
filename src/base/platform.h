// Everything that depends on the operating system or the processor, outside the kernels.
#pragma once

#include <cstdint>

namespace brnn::platform {

// From here on memory comes straight from the system, in huge pages, and goes straight back: malloc would keep it.
constexpr int64_t kMappedBytes = int64_t{16} << 20;
constexpr int64_t kHugePageBytes = int64_t{2} << 20;

// Null when there is no memory.
void* allocate(int64_t bytes);
void deallocate(void* memory, int64_t bytes);
// Readies fresh memory that is about to be filled, which is quicker than a fault on each page.
void prefault(void* memory, int64_t bytes);

// The CPUs that this process may use, under its affinity and its container's quota.
int usable_cpus();

// Differs in a child after fork(), where the parent's threads are gone.
uint32_t process_generation();

// A cheap clock, good to a few milliseconds.
int64_t coarse_milliseconds();

// Eases a spinning wait.
void relax();

struct CpuFeatures {
  bool avx2 = false;    // with FMA
  bool avx512 = false;  // F, CD, DQ, BW and VL
  bool avx512_vnni = false;
  bool dotprod = false;
};
CpuFeatures cpu_features();

// While it lives, this thread rounds to nearest, traps nothing and treats denormals as zero.
class FloatMode {
 public:
  FloatMode();
  FloatMode(const FloatMode&) = delete;
  FloatMode& operator=(const FloatMode&) = delete;
  ~FloatMode();

  // Runs a caller's code in the caller's own mode.
  int call_outside(int (*function)(void*), void* argument) const;

 private:
  uint64_t saved_;
};

}  // namespace brnn::platform
