// The entry points of one instruction set, by family.
#pragma once

#include <cstddef>

#include "kernels/cells.h"
#include "kernels/matrix.h"
#include "kernels/pointwise.h"
#include "kernels/rows.h"
#include "kernels/windows.h"

namespace brnn {

struct Kernels {
  const char* isa;
  const MatrixKernels& matrix;
  const CellKernels& cells;
  const WindowKernels& windows;
  const PointwiseKernels& pointwise;
  const RowKernels& rows;
};

// Chosen on first use: the best that the CPU has, or the one that BRNN_ISA names. Operators look it up when made.
const Kernels& kernels();

// The names of those that this CPU can run, best first; null past the last.
const char* available_isa(size_t index);

}  // namespace brnn
