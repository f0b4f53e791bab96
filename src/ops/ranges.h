#pragma once

#include <algorithm>
#include <cstdint>

#include "base/context.h"

namespace brnn {

// Calls body(first, last) on ranges that cover [0, count): on several threads where that pays, and in pieces short
// enough for the call to be interrupted between them.
template <class Body>
void for_ranges(Context& context, int64_t count, double cycles_per_item, const Body& body) {
  constexpr double kCyclesNotWorthSharing = 20'000;
  constexpr double kCyclesPerTask = 2'000'000;
  const double cycles = static_cast<double>(count) * cycles_per_item;
  if (cycles < kCyclesNotWorthSharing || count == 1) {
    if (count > 0) body(int64_t{0}, count);
    return;
  }
  context.checkpoint();
  const int workers = context.workers_for(cycles);
  const int64_t step = ceil_div(count, round_up(1 + static_cast<int64_t>(cycles / kCyclesPerTask), workers));
  context.parallel(ceil_div(count, step), workers,
                   [&](int64_t task, int) { body(task * step, std::min(count, (task + 1) * step)); });
}

}  // namespace brnn
