#include "ops/layers/schedule.h"

#include <algorithm>

namespace brnn {
namespace {

// What a step costs beside its products.
constexpr double kCyclesPerStep = 200;
// Fewer rows are not worth a thread of their own, which would read all the weights again.
constexpr int64_t kLeastRowsApart = 4;

double count_steps(std::span<const Direction> directions, std::span<const BatchRow> rows) {
  double steps = 0;
  for (const Direction& d : directions) {
    for (const BatchRow& row : rows) {
      steps += static_cast<double>(std::max<int64_t>(std::min(row.length, d.last_step) - d.first_step, 0));
    }
  }
  return steps;
}

}  // namespace

void run_directions(Context& context, std::span<const Direction> directions, std::span<const BatchRow> rows) {
  const Direction& first = directions[0];
  const double steps = count_steps(directions, rows);
  const int64_t depth = first.units + (first.w ? first.w->depth() : 0);
  context.count_multiply_adds(steps * static_cast<double>(first.cell->gates() * first.units * depth));
  const double step_cycles = kCyclesPerStep + first.r->cycles_per_row() + (first.w ? first.w->cycles_per_row() : 0);
  const int workers = context.workers_for(steps * step_cycles);

  const int64_t count = std::ssize(directions);
  const int64_t batch = std::ssize(rows);
  const int64_t wanted_groups = std::min(ceil_div(workers, count), ceil_div(batch, kLeastRowsApart));
  const int64_t group_size = ceil_div(batch, round_up(ceil_div(batch, Sweep::kMaxRows), wanted_groups));
  const int64_t groups = ceil_div(batch, group_size);
  const int64_t tasks = count * groups;
  const int threads_each = tasks == 1 && batch * first.r->bytes() >= 2 * Sweep::kLeastShareBytes ? workers : 1;
  const WorkerScratch sweeps(context, static_cast<int>(std::min<int64_t>(workers, tasks)), [&](Carver& carver) {
    return Sweep(context, first, rows[0].length, group_size, threads_each, carver);
  });
  context.parallel(tasks, static_cast<int>(std::min<int64_t>(workers, tasks)), [&](int64_t task, int worker) {
    const int64_t first_row = task % groups * group_size;
    sweeps[worker].run(directions[task / groups], rows.subspan(first_row, std::min(group_size, batch - first_row)));
  });
}

}  // namespace brnn
