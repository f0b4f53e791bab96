#include "kernels/cells.h"

#include "kernels/vector_math.h"

namespace brnn::BRNN_ISA {
namespace {

// 1 / sigmoid(x). It is at most e^60, so that its product with the denominator of a tanh stays finite.
BRNN_INLINE Floats gate_divisor(Floats x) {
  return scaled_power_of_two(clamp(x, Floats(-60.0F), Floats(60.0F)), -kLog2E).plus_one();
}

// Each cell takes two passes: one pass would be a chain too long for the processor to overlap with the next.
void lstm(const float* gates, float* c, float* h, int64_t units) {
  const float* input = gates;
  const float* output = gates + units;
  const float* forget = gates + 2 * units;
  const float* candidate = gates + 3 * units;
  for (int64_t at = 0; at < units; at += kLanes) {
    const Fraction fresh = tanh_fraction(load(candidate + at));
    const Floats added = fresh.numerator / (fresh.denominator * gate_divisor(load(input + at)));
    store(c + at, load(c + at) / gate_divisor(load(forget + at)) + added);
  }
  for (int64_t at = 0; at < units; at += kLanes) {
    const Fraction squashed = tanh_fraction(load(c + at));
    store(h + at, squashed.numerator / (squashed.denominator * gate_divisor(load(output + at))));
  }
}

void gru(const float* from_x, const float* from_h, float* h, int64_t units) {
  constexpr int64_t kBlock = 16 * kLanes;
  for (int64_t first = 0; first < units; first += kBlock) {
    const int64_t last = smaller(units, first + kBlock);
    float candidates[kBlock];
    for (int64_t at = first; at < last; at += kLanes) {
      const Floats reset = gate_divisor(load(from_x + units + at) + load(from_h + units + at));
      store(candidates + (at - first), load(from_x + 2 * units + at) + load(from_h + 2 * units + at) / reset);
    }
    for (int64_t at = first; at < last; at += kLanes) {
      const Floats update = 1.0F / gate_divisor(load(from_x + at) + load(from_h + at));
      const Floats fresh = tanh(load(candidates + (at - first)));
      store(h + at, xsimd::fma(update, load(h + at), xsimd::fnma(update, fresh, fresh)));
    }
  }
}

void multiply_add(const float* a, const float* b, const float* c, float* y, int64_t count) {
  for (int64_t at = 0; at < count; at += kLanes) {
    const int64_t left = count - at;
    const Floats added = c ? load_up_to(c + at, left) : Floats(0.0F);
    store_up_to(y + at, xsimd::fma(load_up_to(a + at, left), load_up_to(b + at, left), added), left);
  }
}

void blend(const float* share, const float* other, float* y, int64_t count) {
  for (int64_t at = 0; at < count; at += kLanes) {
    const int64_t left = count - at;
    const Floats kept = load_up_to(share + at, left);
    store_up_to(y + at, xsimd::fma(kept, load_up_to(y + at, left), (1.0F - kept) * load_up_to(other + at, left)), left);
  }
}

void add_scaled(const float* other, float factor, float* y, int64_t count) {
  for (int64_t at = 0; at < count; at += kLanes) {
    const int64_t left = count - at;
    store_up_to(y + at, (load_up_to(y + at, left) + load_up_to(other + at, left)) * factor, left);
  }
}

}  // namespace

extern const CellKernels kCells = {lstm, gru, multiply_add, blend, add_scaled};

}  // namespace brnn::BRNN_ISA
