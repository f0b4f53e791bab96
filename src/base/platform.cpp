#include "base/platform.h"

#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <thread>

#ifdef __linux__
#include <sched.h>
#include <sys/auxv.h>
#endif
#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace brnn::platform {
namespace {

#ifdef __x86_64__
constexpr uint64_t kKernelMode = 0x9FC0;  // flush to zero, denormals are zero, all exceptions masked
uint64_t read_mode() { return _mm_getcsr(); }
void write_mode(uint64_t mode) { _mm_setcsr(static_cast<unsigned>(mode)); }
#elif defined(__aarch64__)
constexpr uint64_t kKernelMode = uint64_t{1} << 24;  // flush to zero
uint64_t read_mode() {
  uint64_t mode = 0;
  asm volatile("mrs %0, fpcr" : "=r"(mode));
  return mode;
}
void write_mode(uint64_t mode) { asm volatile("msr fpcr, %0" : : "r"(mode) : "memory"); }
#else
#error "brnn_rt builds for x86-64 and AArch64"
#endif

// Whole CPUs under cgroup v2's quota, or 0 if there is none.
int quota_cpus() {
  std::FILE* file = std::fopen("/sys/fs/cgroup/cpu.max", "re");
  if (!file) return 0;
  char line[64] = {};
  char* rest = std::fgets(line, sizeof line, file);
  std::fclose(file);
  if (!rest) return 0;
  const long quota = std::strtol(line, &rest, 10);
  const long period = std::strtol(rest, nullptr, 10);
  return quota > 0 && period > 0 ? static_cast<int>(std::max(1L, quota / period)) : 0;
}

std::atomic<uint32_t> generation{0};

}  // namespace

void* allocate(int64_t bytes) {
  const auto size = static_cast<size_t>(bytes);
  if (bytes < kMappedBytes) return std::malloc(size);
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) return nullptr;
#ifdef __linux__
  madvise(memory, size, MADV_HUGEPAGE);
#endif
  return memory;
}

void deallocate(void* memory, int64_t bytes) {
  if (bytes < kMappedBytes) {
    std::free(memory);
  } else {
    munmap(memory, static_cast<size_t>(bytes));
  }
}

void prefault([[maybe_unused]] void* memory, [[maybe_unused]] int64_t bytes) {
#ifdef MADV_POPULATE_WRITE
  constexpr int64_t kWorthACall = int64_t{64} << 10;
  if (bytes < kWorthACall) return;
  const size_t into_page = reinterpret_cast<uintptr_t>(memory) % static_cast<size_t>(sysconf(_SC_PAGESIZE));
  madvise(static_cast<char*>(memory) - into_page, static_cast<size_t>(bytes) + into_page, MADV_POPULATE_WRITE);
#endif
}

int usable_cpus() {
  int cpus = static_cast<int>(std::max(1U, std::thread::hardware_concurrency()));
#ifdef __linux__
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0) cpus = CPU_COUNT(&allowed);
#endif
  const int quota = quota_cpus();
  return quota > 0 ? std::min(cpus, quota) : cpus;
}

uint32_t process_generation() {
  [[maybe_unused]] static const int registered = pthread_atfork(nullptr, nullptr, [] { ++generation; });
  return generation.load(std::memory_order_relaxed);
}

int64_t coarse_milliseconds() {
  timespec now{};
#ifdef __linux__
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
#else
  clock_gettime(CLOCK_MONOTONIC, &now);
#endif
  return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

void relax() {
#ifdef __x86_64__
  _mm_pause();
#else
  asm volatile("yield");
#endif
}

CpuFeatures cpu_features() {
  CpuFeatures features;
#ifdef __x86_64__
  // These also check that the operating system saves the wide registers.
  __builtin_cpu_init();
  features.avx2 = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma");
  features.avx512 = features.avx2 && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512cd") &&
                    __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512bw") &&
                    __builtin_cpu_supports("avx512vl");
  features.avx512_vnni = features.avx512 && __builtin_cpu_supports("avx512vnni");
#elif defined(__linux__)
  features.dotprod = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
#endif
  return features;
}

FloatMode::FloatMode() : saved_(read_mode()) { write_mode(kKernelMode); }

FloatMode::~FloatMode() { write_mode(saved_); }

int FloatMode::call_outside(int (*function)(void*), void* argument) const {
  write_mode(saved_);
  const int result = function(argument);
  write_mode(kKernelMode);
  return result;
}

}  // namespace brnn::platform
