#pragma once

#include <cstdint>

namespace brnn {

struct RowKernels {};

}  // namespace brnn
