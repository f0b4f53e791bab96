#include "ops/layers/linear.h"

#include <algorithm>

namespace brnn {
namespace {

using Gather = FunctionRef<void(int64_t, int64_t, Rows)>;

// A block's inputs and outputs should take no more of the second-level cache than this.
constexpr int64_t kBlockFloats = 40 * 1024;
// Every tile height divides this.
constexpr int64_t kRowMultiple = 12;
// The fewest rows that repay reading all the weights, and the most that are any use.
constexpr int64_t kLeastRows = 48;
constexpr int64_t kMostRows = 384;
// A task's columns are few enough that its outputs are still in cache for the activation.
constexpr int64_t kMostColumns = 1024;

struct Blocks {
  int64_t rows;
  int64_t columns;
};

Blocks choose_blocks(const PackedMatrix& w, int64_t rows, int workers) {
  const int64_t fitting =
      std::clamp(kBlockFloats / (w.depth() + std::min(w.columns(), kMostColumns)), kLeastRows, kMostRows);
  int64_t row_blocks = ceil_div(rows, fitting);
  int64_t column_blocks = ceil_div(w.columns(), kMostColumns);
  // Threads share out whichever is larger, the inputs or the weights, and each reads all of the other.
  if (row_blocks * column_blocks % workers != 0) {
    int64_t& blocks = rows >= w.columns() ? row_blocks : column_blocks;
    blocks = round_up(blocks, workers);
  }
  return {std::min(rows, round_up(ceil_div(rows, row_blocks), workers == 1 ? kRowMultiple : 1)),
          round_up(ceil_div(w.columns(), column_blocks), w.panel_columns())};
}

void apply_blocks(const Linear& layer, Context& context, ConstRows x, const Gather* gather, int64_t rows, Rows y) {
  const PackedMatrix& w = layer.w;
  if (rows == 0) return;
  context.count_multiply_adds(static_cast<double>(rows) * static_cast<double>(w.columns() * w.depth()));
  const int workers = context.workers_for(static_cast<double>(rows) * w.cycles_per_row());
  const Blocks block = choose_blocks(w, rows, workers);
  const int64_t column_blocks = ceil_div(w.columns(), block.columns);
  const bool is_quantised = w.precision() != Precision::fp32;
  const WorkerScratch scratch(context, workers, [&](Carver& carver) {
    const Rows gathered = carver.take_rows(gather ? block.rows : 0, w.depth());
    return std::pair(gathered, w.carve_staging(carver, is_quantised ? block.rows : 0));
  });
  context.parallel(ceil_div(rows, block.rows) * column_blocks, workers, [&](int64_t task, int worker) {
    const int64_t first = task / column_blocks * block.rows;
    const int64_t count = std::min(block.rows, rows - first);
    const int64_t first_column = task % column_blocks * block.columns;
    const int64_t columns = std::min(block.columns, w.columns() - first_column);
    const auto [gathered, room] = scratch[worker];
    if (gather) (*gather)(first, count, gathered);
    const StagedRows staged = w.stage(gather ? gathered : x.from(first), count, room);
    w.kernel().multiply(
        w.columns_of(w.product(staged, count, {layer.bias, 0}, y.from(first), w.columns()), first_column, columns));
    activate(layer.activation, y.from(first, first_column), count, columns);
  });
}

}  // namespace

void Linear::apply(Context& context, ConstRows x, int64_t rows, Rows y) const {
  apply_blocks(*this, context, x, nullptr, rows, y);
}

void Linear::apply(Context& context, Gather gather, int64_t rows, Rows y) const {
  apply_blocks(*this, context, {}, &gather, rows, y);
}

void activate(const Activation& activation, Rows y, int64_t rows, int64_t columns) {
  if (activation.fn == UnaryFn::identity) return;
  const auto unary = kernels().pointwise.unary;
  if (columns == y.stride) return unary(activation, y.data, y.data, rows * columns);
  for (int64_t row = 0; row < rows; ++row) unary(activation, y[row], y[row], columns);
}

}  // namespace brnn
