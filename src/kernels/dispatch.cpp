// Picks an instruction set. Unlike the kernels beside it, this file is compiled once, for the baseline.
#include <cstdlib>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/platform.h"
#include "kernels/kernels.h"

#define BRNN_DECLARE_ISA(isa)               \
  namespace isa {                           \
  extern const MatrixKernels kMatrix;       \
  extern const CellKernels kCells;          \
  extern const WindowKernels kWindows;      \
  extern const PointwiseKernels kPointwise; \
  extern const RowKernels kRows;            \
  }

namespace brnn {

#ifdef __x86_64__
BRNN_DECLARE_ISA(sse2)
BRNN_DECLARE_ISA(avx2)
BRNN_DECLARE_ISA(avx512)
BRNN_DECLARE_ISA(avx512_vnni)
#else
BRNN_DECLARE_ISA(neon)
BRNN_DECLARE_ISA(neon_dotprod)
#endif
#ifdef BRNN_WITH_EMULATED512
BRNN_DECLARE_ISA(emulated512)
BRNN_DECLARE_ISA(emulated512_vnni)
#endif

// An extension for integer products changes only the matrix kernels, and takes the others from its base.
#define BRNN_KERNELS(isa, base) \
  Kernels { #isa, isa::kMatrix, base::kCells, base::kWindows, base::kPointwise, base::kRows }

namespace {

std::vector<Kernels> find_available() {
  [[maybe_unused]] const platform::CpuFeatures cpu = platform::cpu_features();
  std::vector<Kernels> found;
#ifdef BRNN_WITH_AVX512
  if (cpu.avx512_vnni) found.push_back(BRNN_KERNELS(avx512_vnni, avx512));
  if (cpu.avx512) found.push_back(BRNN_KERNELS(avx512, avx512));
#endif
#ifdef BRNN_WITH_AVX2
  if (cpu.avx2) found.push_back(BRNN_KERNELS(avx2, avx2));
#endif
#ifdef __x86_64__
  found.push_back(BRNN_KERNELS(sse2, sse2));
#else
  if (cpu.dotprod) found.push_back(BRNN_KERNELS(neon_dotprod, neon));
  found.push_back(BRNN_KERNELS(neon, neon));
#endif
#ifdef BRNN_WITH_EMULATED512
  found.push_back(BRNN_KERNELS(emulated512, emulated512));
  found.push_back(BRNN_KERNELS(emulated512_vnni, emulated512));
#endif
  return found;
}

const std::vector<Kernels>& available() {
  static const std::vector<Kernels> all = find_available();
  return all;
}

const Kernels& choose() {
  const char* wanted = std::getenv("BRNN_ISA");  // NOLINT(concurrency-mt-unsafe)
  if (!wanted || !*wanted) return available().front();
  std::string names;
  for (const Kernels& candidate : available()) {
    if (std::string_view(candidate.isa) == wanted) return candidate;
    names += text(names.empty() ? "" : ", ", candidate.isa);
  }
  fail_input("BRNN_ISA is '", wanted, "', but this CPU and build can run only: ", names);
}

}  // namespace

const Kernels& kernels() {
  static const Kernels& chosen = choose();
  return chosen;
}

const char* available_isa(size_t index) { return index < available().size() ? available()[index].isa : nullptr; }

}  // namespace brnn
