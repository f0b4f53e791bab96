// The integer instructions that xsimd lacks. This is the only kernel code that differs between instruction sets.
//
//   dot_int16(sums, x, w)   adds to each lane the dot product of its two int16 in x and in arrange_int16(w)
//   dot_int8(sums, x, w)    the same for four bytes, those of x as store_int8 wrote them
//   store_int16, store_int8 narrow each lane with saturation; store_int8 then adds kInt8Offset
#pragma once

#include "kernels/simd.h"

#if XSIMD_WITH_EMULATED
#include <simde/x86/avx512.h>
#define BRNN_X86(name) simde##name
#else
#define BRNN_X86(name) name
#endif

namespace brnn::BRNN_ISA {

// The compiler's own vector of int32. A sum held in x86's untyped register takes two registers in GCC, and spills.
using Words [[gnu::vector_size(4 * kLanes)]] = int32_t;

template <class Register>
BRNN_INLINE Words words(Register values) {
  return __builtin_bit_cast(Words, values);
}
BRNN_INLINE Ints batch_of(Words values) { return __builtin_bit_cast(Ints::register_type, values); }

#if XSIMD_WITH_NEON64 && !XSIMD_WITH_EMULATED

constexpr float kInt8Offset = 0;
constexpr bool kFusedInt16 = true;

// All the first halves, then all the second, for the widening multiplies.
BRNN_INLINE Words arrange_int16(Words w) {
  const uint8x16_t order = {0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15};
  return vreinterpretq_s32_u8(vqtbl1q_u8(vreinterpretq_u8_s32(w), order));
}
BRNN_INLINE Words dot_int16(Words sums, Words x, Words w) {
  const int16x8_t inputs = vreinterpretq_s16_s32(x);
  const int16x8_t weights = vreinterpretq_s16_s32(w);
  return vmlal_high_laneq_s16(vmlal_laneq_s16(sums, vget_low_s16(weights), inputs, 0), weights, inputs, 1);
}
#ifdef __ARM_FEATURE_DOTPROD
constexpr bool kFusedInt8 = true;
BRNN_INLINE Words dot_int8(Words sums, Words x, Words w) {
  return vdotq_s32(sums, vreinterpretq_s8_s32(x), vreinterpretq_s8_s32(w));
}
#else
constexpr bool kFusedInt8 = false;
BRNN_INLINE Words dot_int8(Words sums, Words x, Words w) {
  const int8x16_t inputs = vreinterpretq_s8_s32(x);
  const int8x16_t weights = vreinterpretq_s8_s32(w);
  const int16x8_t low = vmull_s8(vget_low_s8(inputs), vget_low_s8(weights));
  return vpadalq_s16(sums, vpaddq_s16(low, vmull_high_s8(inputs, weights)));
}
#endif
BRNN_INLINE void store_int16(void* to, Ints values) {
  const int16x4_t narrow = vqmovn_s32(values);
  std::memcpy(to, &narrow, 2 * kLanes);
}
BRNN_INLINE void store_int8(void* to, Ints values) {
  const int8x8_t narrow = vqmovn_s16(vcombine_s16(vqmovn_s32(values), vdup_n_s16(0)));
  std::memcpy(to, &narrow, kLanes);
}

#else  // x86 multiplies unsigned bytes by signed ones

constexpr float kInt8Offset = 128;
BRNN_INLINE Words arrange_int16(Words w) { return w; }

// Left to itself, GCC adds into the product's register and moves the sum back, which costs a sixth of the speed.
BRNN_INLINE Words add_to(Words sums, Words products) {
#if XSIMD_WITH_AVX2 && !XSIMD_WITH_EMULATED
  asm("vpaddd %1, %0, %0" : "+v"(sums) : "v"(products));
  return sums;
#else
  return sums + products;
#endif
}

#if XSIMD_WITH_AVX512F || XSIMD_WITH_EMULATED

using Wide = BRNN_X86(__m512i);
BRNN_INLINE Wide wide(Words values) { return __builtin_bit_cast(Wide, values); }

#ifdef BRNN_VNNI
constexpr bool kFusedInt16 = true;
constexpr bool kFusedInt8 = true;
BRNN_INLINE Words dot_int16(Words sums, Words x, Words w) {
  return words(BRNN_X86(_mm512_dpwssd_epi32)(wide(sums), wide(x), wide(w)));
}
BRNN_INLINE Words dot_int8(Words sums, Words x, Words w) {
  return words(BRNN_X86(_mm512_dpbusd_epi32)(wide(sums), wide(x), wide(w)));
}
#else
constexpr bool kFusedInt16 = false;
constexpr bool kFusedInt8 = false;
BRNN_INLINE Words dot_int16(Words sums, Words x, Words w) {
  return add_to(sums, words(BRNN_X86(_mm512_madd_epi16)(wide(x), wide(w))));
}
BRNN_INLINE Words dot_int8(Words sums, Words x, Words w) {
  return dot_int16(sums, words(BRNN_X86(_mm512_maddubs_epi16)(wide(x), wide(w))), Words{} + 0x00010001);
}
#endif
BRNN_INLINE void store_int16(void* to, Ints values) {
  const auto narrow = BRNN_X86(_mm512_cvtsepi32_epi16)(wide(words(values.data)));
  std::memcpy(to, &narrow, 2 * kLanes);
}
BRNN_INLINE void store_int8(void* to, Ints values) {
  const auto narrow =
      BRNN_X86(_mm_xor_si128)(BRNN_X86(_mm512_cvtsepi32_epi8)(wide(words(values.data))), BRNN_X86(_mm_set1_epi8)(-128));
  std::memcpy(to, &narrow, kLanes);
}

#else

constexpr bool kFusedInt16 = false;
constexpr bool kFusedInt8 = false;

BRNN_INLINE Ints::register_type wide(Words values) { return batch_of(values); }

#if XSIMD_WITH_AVX2
BRNN_INLINE Words dot_int16(Words sums, Words x, Words w) {
  return add_to(sums, words(_mm256_madd_epi16(wide(x), wide(w))));
}
// maddubs saturates at 32,767. It cannot get there: packing keeps each pair of weights' sum within 128.
BRNN_INLINE Words dot_int8(Words sums, Words x, Words w) {
  return dot_int16(sums, words(_mm256_maddubs_epi16(wide(x), wide(w))), Words{} + 0x00010001);
}
BRNN_INLINE __m128i narrow_int16(Ints values) {
  return _mm_packs_epi32(_mm256_castsi256_si128(values), _mm256_extracti128_si256(values, 1));
}
#else
BRNN_INLINE Words dot_int16(Words sums, Words x, Words w) {
  return add_to(sums, words(_mm_madd_epi16(wide(x), wide(w))));
}
BRNN_INLINE Words dot_int8(Words sums, Words x, Words w) {
  const Words even = dot_int16(sums, x & 0x00FF00FF, words(_mm_srai_epi16(_mm_slli_epi16(wide(w), 8), 8)));
  return dot_int16(even, words(_mm_srli_epi16(wide(x), 8)), words(_mm_srai_epi16(wide(w), 8)));
}
BRNN_INLINE __m128i narrow_int16(Ints values) { return _mm_packs_epi32(values, values); }
#endif

BRNN_INLINE void store_int16(void* to, Ints values) {
  const __m128i narrow = narrow_int16(values);
  std::memcpy(to, &narrow, 2 * kLanes);
}
BRNN_INLINE void store_int8(void* to, Ints values) {
  const __m128i halves = narrow_int16(values);
  const __m128i narrow = _mm_xor_si128(_mm_packs_epi16(halves, halves), _mm_set1_epi8(-128));
  std::memcpy(to, &narrow, kLanes);
}

#endif
#endif

}  // namespace brnn::BRNN_ISA
