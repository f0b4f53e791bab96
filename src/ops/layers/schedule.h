#pragma once

#include <span>

#include "ops/layers/sweep.h"

namespace brnn {

// Shares a layer's directions and rows among threads, which then meet only at the end. A lone sweep has nothing to
// share but its products' columns.
void run_directions(Context& context, std::span<const Direction> directions, std::span<const BatchRow> rows);

}  // namespace brnn
