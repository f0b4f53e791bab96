// The vector types of the instruction set being compiled. Only kernel sources include this.
//
// Each kernel source is compiled once per instruction set, into the namespace BRNN_ISA. It must not use function
// templates or inline functions from outside that namespace (std::min, say): the linker keeps one copy of each, which
// may be the one with wider instructions than the CPU has.
#pragma once

#include <cstdint>
#include <cstring>
#include <utility>
#include <xsimd/xsimd.hpp>

#define BRNN_INLINE [[gnu::always_inline]] inline
#define BRNN_INLINE_LAMBDA __attribute__((always_inline))

namespace brnn::BRNN_ISA {

#if XSIMD_WITH_EMULATED
using Arch = xsimd::emulated<512>;
#else
using Arch = xsimd::default_arch;
#endif
using Floats = xsimd::batch<float, Arch>;
using Ints = xsimd::batch<int32_t, Arch>;

constexpr int64_t kLanes = Floats::size;
constexpr int kRegisters = (kLanes == 16 || XSIMD_WITH_NEON64) ? 32 : 16;

BRNN_INLINE int64_t smaller(int64_t a, int64_t b) { return a < b ? a : b; }
BRNN_INLINE int64_t larger(int64_t a, int64_t b) { return a < b ? b : a; }

// Calls body(0) ... body(Count - 1), unrolled, so that arrays indexed by them stay in registers.
template <int Count, class Body>
BRNN_INLINE void unrolled(const Body& body) {
  [&]<int... Index>(std::integer_sequence<int, Index...>)
      BRNN_INLINE_LAMBDA { (body(Index), ...); }(std::make_integer_sequence<int, Count>{});
}

// Holds a value in a register here, where the compiler would load it again for each use.
template <class Register>
BRNN_INLINE void pin([[maybe_unused]] Register& values) {
#if XSIMD_WITH_SSE2 && !XSIMD_WITH_EMULATED
  asm("" : "+v"(values));
#endif
}

BRNN_INLINE Floats load(const float* from) { return Floats::load_unaligned(from); }
BRNN_INLINE void store(float* to, Floats values) { values.store_unaligned(to); }

#if XSIMD_WITH_AVX512F && !XSIMD_WITH_EMULATED
BRNN_INLINE __mmask16 first_lanes(int64_t count) { return static_cast<__mmask16>((1U << count) - 1); }
#elif XSIMD_WITH_AVX2 && !XSIMD_WITH_EMULATED
BRNN_INLINE __m256i first_lanes(int64_t count) {
  return _mm256_cmpgt_epi32(_mm256_set1_epi32(static_cast<int>(count)), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7));
}
#endif

// The first `count` lanes, at most kLanes, touching no memory beyond them. The other lanes load as zero.
BRNN_INLINE Floats load_part(const float* from, int64_t count) {
#if XSIMD_WITH_AVX512F && !XSIMD_WITH_EMULATED
  return _mm512_maskz_loadu_ps(first_lanes(count), from);
#elif XSIMD_WITH_AVX2 && !XSIMD_WITH_EMULATED
  return _mm256_maskload_ps(from, first_lanes(count));
#else
  float lanes[kLanes];
  unrolled<kLanes>([&](int lane) BRNN_INLINE_LAMBDA { lanes[lane] = lane < count ? from[lane] : 0; });
  return load(lanes);
#endif
}

BRNN_INLINE void store_part(float* to, Floats values, int64_t count) {
#if XSIMD_WITH_AVX512F && !XSIMD_WITH_EMULATED
  _mm512_mask_storeu_ps(to, first_lanes(count), values);
#else
  // In halves, quarters and so on: AVX's masked store takes dozens of cycles on AMD's cores.
  float lanes[kLanes];
  store(lanes, values);
  int64_t done = 0;
  unrolled<5>([&](int halving) BRNN_INLINE_LAMBDA {
    const int64_t piece = kLanes >> halving;
    if ((count & piece) == 0) return;
    std::memcpy(to + done, lanes + done, static_cast<size_t>(piece) * sizeof(float));
    done += piece;
  });
#endif
}

// As above, for any `count`: a whole vector if there are that many.
BRNN_INLINE Floats load_up_to(const float* from, int64_t count) {
  return count >= kLanes ? load(from) : load_part(from, count);
}
BRNN_INLINE void store_up_to(float* to, Floats values, int64_t count) {
  count >= kLanes ? store(to, values) : store_part(to, values, count);
}

// xsimd's min and max keep a NaN in their first argument on every architecture here, so this does too.
BRNN_INLINE Floats clamp(Floats x, Floats low, Floats high) { return xsimd::min(xsimd::max(x, low), high); }

}  // namespace brnn::BRNN_ISA

#if XSIMD_WITH_NEON64
// xsimd keeps 32-bit Arm's estimates for these two on AArch64, which has exact instructions. The estimates are off in
// the last bits, and give NaN for the root of infinity.
namespace xsimd::kernel {
template <>
XSIMD_INLINE batch<float> div<default_arch>(const batch<float>& a, const batch<float>& b,
                                            requires_arch<neon>) noexcept {
  return vdivq_f32(a, b);
}
template <>
XSIMD_INLINE batch<float> sqrt<default_arch>(const batch<float>& x, requires_arch<neon>) noexcept {
  return vsqrtq_f32(x);
}
}  // namespace xsimd::kernel
#endif
