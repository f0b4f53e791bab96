#include "ops/layers/sweep.h"

#include <algorithm>

namespace brnn {
namespace {

// Enough rows to repay reading w, whatever the layer's size; narrow layers take more, up to this many gates.
constexpr int64_t kBlockFloats = 16 * 1024;
constexpr int64_t kMostBlockRows = 5 * Sweep::kMaxRows;

void copy_or_clear(const float* from, int64_t count, float* to) {
  from ? std::copy_n(from, count, to) : std::fill_n(to, count, 0.0F);
}

// Copies `parts` values for each unit from ONNX's order into that of the blocks, or zeros if `from` is null.
void arrange(const Direction& d, const float* from, int64_t parts, float* to) {
  if (!from || !d.blocks.is_cut()) return copy_or_clear(from, parts * d.units, to);
  for (int64_t first = 0; first < d.units; first += d.blocks.size()) {
    for (int64_t part = 0; part < parts; ++part) {
      to = std::copy_n(from + part * d.units + first, std::min(d.blocks.size(), d.units - first), to);
    }
  }
}

// Whether w may have to come from main memory for each block, so that few long blocks are best.
bool is_far(const Direction& d) {
  constexpr int64_t kNearBytes = 3584 * 1024;
  return d.w->precision() == Precision::fp32 && d.w->bytes() + d.r->bytes() > kNearBytes;
}

int64_t plain_block(const Direction& d, int64_t steps, int64_t rows) {
  if (!d.w) return rows;
  const int64_t most =
      is_far(d) ? kMostBlockRows : std::clamp<int64_t>(kBlockFloats / d.w->columns(), Sweep::kMaxRows, kMostBlockRows);
  return std::clamp<int64_t>(steps, 1, most / rows) * rows;
}

// The first of paired steps reads all the weights, and the last does work for none.
bool pairs(const Direction& d, int64_t steps, int64_t rows) { return d.blocks.is_cut() && rows == 1 && steps > 2; }

// Whether steps wait for their weights, and the kernels can fill that wait with the projection.
bool overlaps(const Direction& d, int64_t steps, int64_t rows) {
  constexpr int64_t kLeastBytes = 60 * 1024;
  return rows == 1 && d.w && d.r->kernel().multiply_beside && d.w->precision() == d.r->precision() &&
         d.r->bytes() >= kLeastBytes && !d.cell->resets_first() && (!is_far(d) || steps <= SideProduct::kMaxRows);
}

// Nothing overlaps the first block's projection or the last block's steps, so a short sequence takes short blocks.
int64_t overlapped_block(const PackedMatrix& w, int64_t steps) {
  // The widest kernels get through a short block faster than a large w arrives.
  const bool is_starved = w.panel_columns() == kMaxPanelColumns && w.bytes() > 512 * 1024;
  const int64_t most_in_one_block = w.bytes() > 1024 * 1024 ? SideProduct::kMaxRows : 32;
  if (is_starved && steps <= most_in_one_block) return SideProduct::kMaxRows;
  return std::clamp<int64_t>(round_up(steps / 8, SideProduct::kRowMultiple), is_starved ? 16 : 8,
                             SideProduct::kMaxRows);
}

}  // namespace

Sweep::Sweep(Context& context, const Direction& direction, int64_t steps, int64_t rows, int workers, Carver& carver)
    : context_(context), workers_(workers) {
  const int64_t width = direction.cell->gates() * direction.units;
  const bool is_paired = workers == 1 && pairs(direction, steps, rows);
  const bool can_overlap = direction.blocks.is_cut() ? is_paired && kernels().matrix.pairs_overlap : workers == 1;
  const bool is_overlapped = can_overlap && overlaps(direction, steps, rows);
  capacity_ = is_overlapped ? overlapped_block(*direction.w, steps) : plain_block(direction, steps, rows);
  gates_ = carver.take_rows(capacity_, width);
  next_gates_ = is_overlapped ? carver.take_rows(capacity_, width) : gates_;
  projection_ = is_overlapped ? carver.take<SideProduct>(1) : nullptr;
  h_ = carver.take_rows(rows, direction.units);
  if (is_paired) paired_.emplace(direction.blocks, carver);
  c_ = carver.take_rows(rows, direction.cell->kind() == CellKind::gru ? width : direction.units);
  bias_ = carver.take_rows(1, width).data;
  extra_ = carver.take_rows(1, width).data;
  has_output_ = carver.take<bool>(rows);
  if (direction.w) staged_x_ = direction.w->carve_staging(carver, capacity_);
  staged_h_ = direction.r->carve_staging(carver, rows);
}

void Sweep::run(const Direction& direction, std::span<const BatchRow> rows) {
  d_ = &direction;
  rows_ = rows;
  start();
  const int64_t last_step = std::max(direction.first_step, std::min(direction.last_step, rows[0].length));
  const int64_t stride = direction.is_reverse ? -1 : 1;
  const int64_t end = direction.is_reverse ? direction.first_step - 1 : last_step;
  int64_t step = direction.is_reverse ? last_step - 1 : direction.first_step;
  int64_t active = 0;
  bool is_saved = false;
  Block block = feed(step, end, gates_);
  project(block.rows, gates_, 0);
  while (step != end) {
    Block next{};
    if (projection_) {
      next = feed(block.end, end, next_gates_);
      const int64_t columns = next.rows > 0 ? direction.w->whole_columns() : 0;
      projection_->product = direction.w->product(staged_x_, next.rows, {bias_, 0}, next_gates_, columns);
      projection_->column = projection_->group = projection_->row = 0;
    }
    for (int64_t used = 0; step != block.end; step += stride, used += active) {
      if (step == direction.saved_step) {
        save_state();
        is_saved = true;
      }
      active = rows_at(step, active);
      advance(step, active, gates_.from(used));
      emit(step, active);
    }
    if (step == end) break;
    context_.checkpoint();
    if (projection_) direction.w->kernel().multiply_beside(nullptr, *projection_);
    block = projection_ ? next : feed(step, end, next_gates_);
    project(block.rows, next_gates_, projection_ ? projection_->column : 0);
    std::swap(gates_, next_gates_);
  }
  if (!is_saved) save_state();
}

void Sweep::start() {
  const Direction& d = *d_;
  is_at_rest_ = true;
  for (int64_t row = 0; row < std::ssize(rows_); ++row) {
    const auto [length, index] = rows_[row];
    copy_or_clear(d.initial_h.from(index).data, d.units, h_[row]);
    copy_or_clear(d.initial_c.from(index).data, d.units, c_[row]);
    has_output_[row] = false;
    is_at_rest_ = is_at_rest_ && std::all_of(h_[row], h_[row] + d.units, [](float value) { return value == 0; });
    for (int64_t step = std::max(length, d.first_kept); step < d.last_kept; ++step) {
      std::fill_n(d.y.at(step - d.first_kept, index), d.units, 0.0F);
    }
  }
  if (d.w) {
    arrange(d, d.bias, d.cell->gates(), bias_);
    std::fill(bias_ + d.w->columns(), bias_ + gates_.stride, 0.0F);
  }
  if (d.cell->kind() == CellKind::gru) {
    std::fill_n(extra_, gates_.stride, 0.0F);
    for (int64_t first = 0; d.extra && first < d.units; first += d.blocks.size()) {
      const int64_t count = std::min(d.blocks.size(), d.units - first);
      std::copy_n(d.extra + first, count, extra_ + 3 * first + 2 * count);
    }
  } else if (d.extra) {
    arrange(d, d.extra, 3, extra_);
  }
  if (paired_) paired_->start(*d.r, h_[0], is_at_rest_);
}

int64_t Sweep::rows_at(int64_t step, int64_t guess) const {
  while (guess > 0 && rows_[guess - 1].length <= step) --guess;
  while (guess < std::ssize(rows_) && rows_[guess].length > step) ++guess;
  return guess;
}

// Stages the inputs of as many steps as fit, from `step` on; or, if they need no projection, copies them to `gates`.
Sweep::Block Sweep::feed(int64_t step, int64_t end, Rows gates) {
  const Direction& d = *d_;
  int64_t filled = 0;
  for (int64_t count = 0; step != end; step += d.is_reverse ? -1 : 1) {
    count = rows_at(step, count);
    if (filled + count > capacity_) break;
    for (int64_t row = 0; row < count; ++row, ++filled) {
      const int64_t index = rows_[row].index;
      if (d.w) {
        d.w->stage(d.x.at(step, index), staged_x_, filled);
      } else {
        const float* projected = d.ids.data ? d.table[*d.ids.at(step, index)] : d.x.at(step, index);
        arrange(d, projected, d.cell->gates(), gates[filled]);
      }
    }
  }
  return {step, filled};
}

void Sweep::project(int64_t rows, Rows gates, int64_t first_column) const {
  const PackedMatrix* w = d_->w;
  if (!w || first_column == w->whole_columns()) return;
  const Product all = w->product(staged_x_, rows, {bias_, 0}, gates, w->whole_columns());
  multiply(*w, first_column == 0 ? all : w->columns_of(all, first_column, all.columns));
}

void Sweep::add_product(const PackedMatrix& matrix, Rows state, int64_t rows, ConstRows addend, Rows gates) {
  // The candidate gate lies right after the first product's columns.
  const int64_t columns = d_->cell->resets_first() && &matrix == d_->r ? matrix.columns() : matrix.whole_columns();
  const Product product =
      matrix.product(matrix.stage(state, rows, staged_h_), rows, addend, gates, columns, backwards_);
  if (projection_ && projection_->column < projection_->product.columns) {
    matrix.kernel().multiply_beside(&product, *projection_);
  } else {
    multiply(matrix, product);
  }
}

// Each worker tends to get the same columns on every step, and so keeps their weights in its own cache.
void Sweep::multiply(const PackedMatrix& matrix, const Product& product) const {
  const UnitBlocks& blocks = d_->blocks;
  const bool is_cut = blocks.is_cut() && &matrix == d_->r;
  const int64_t shares =
      workers_ == 1 ? 1 : std::min<int64_t>(workers_, product.rows * matrix.bytes() / kLeastShareBytes);
  if (shares <= 1)
    return is_cut ? multiply_blocks(matrix, blocks, product, 0, product.columns) : matrix.kernel().multiply(product);
  const int64_t width = round_up(ceil_div(product.columns, shares), is_cut ? blocks.width() : matrix.panel_columns());
  context_.parallel(ceil_div(product.columns, width), static_cast<int>(shares), [&](int64_t share, int) {
    if (is_cut) return multiply_blocks(matrix, blocks, product, share * width, width);
    matrix.kernel().multiply(matrix.columns_of(product, share * width, width));
  });
}

void Sweep::advance(int64_t step, int64_t rows, Rows gates) {
  const Direction& d = *d_;
  const Cell& cell = *d.cell;
  while (rows > 0 && !is_real(step, rows - 1)) --rows;
  if (rows == 0) return;
  const auto for_each_row = [&](const auto& update) {
    for (int64_t row = 0; row < rows; ++row) {
      if (!is_real(step, row)) continue;
      update(row);
      has_output_[row] = true;
    }
  };
  backwards_ = !backwards_;
  const bool is_at_rest = std::exchange(is_at_rest_, false);
  if (cell.resets_first()) {
    if (!is_at_rest) add_product(*d.r, h_, rows, gates, gates);
    for_each_row([&](int64_t row) { cell.gru_reset(gates[row], h_[row], c_[row], d.units); });
    const Rows candidates = gates.from(0, 2 * d.units);
    add_product(*d.r_candidate, c_, rows, candidates, candidates);
    for_each_row([&](int64_t row) { cell.gru_update(gates[row], h_[row], d.units); });
    return;
  }
  const bool is_gru = cell.kind() == CellKind::gru;
  const ConstRows addend = is_gru ? ConstRows{extra_, 0} : gates;
  const Rows sums = is_gru ? c_ : gates;
  if (paired_) {
    has_output_[0] = true;
    return paired_->step(addend[0], sums[0], projection_, [&](int64_t first) { update(0, gates[0], c_[0], first); });
  }
  if (!is_at_rest) add_product(*d.r, h_, rows, addend, sums);
  for_each_row([&](int64_t row) {
    for (int64_t first = 0; first < d.units; first += d.blocks.size()) {
      update(row, gates[row], is_at_rest ? extra_ : c_[row], first);
    }
  });
}

// The block of units from `first` on. `from_h` is a GRU's recurrent product.
void Sweep::update(int64_t row, float* gates, const float* from_h, int64_t first) const {
  const Cell& cell = *d_->cell;
  const int64_t count = std::min(d_->blocks.size(), d_->units - first);
  if (cell.kind() == CellKind::lstm) {
    cell.lstm(gates + 4 * first, d_->extra ? extra_ + 3 * first : nullptr, c_[row] + first, h_[row] + first, count);
  } else if (cell.kind() == CellKind::gru) {
    cell.gru(gates + 3 * first, from_h + 3 * first, h_[row] + first, count);
  } else {
    cell.rnn(gates + first, h_[row] + first, count);
  }
}

void Sweep::emit(int64_t step, int64_t rows) const {
  const Direction& d = *d_;
  if (step < d.first_kept || step >= d.last_kept) return;
  for (int64_t row = 0; row < rows; ++row) {
    const bool shows = d.repeats_masked ? has_output_[row] : is_real(step, row);
    const int64_t index = rows_[row].index;
    const float* hidden = d.repeats_masked ? d.initial_y.from(index).data : nullptr;
    copy_or_clear(shows ? h_[row] : hidden, d.units, d.y.at(step - d.first_kept, index));
  }
}

void Sweep::save_state() const {
  const Direction& d = *d_;
  for (int64_t row = 0; row < std::ssize(rows_); ++row) {
    if (d.final_h.data) std::copy_n(h_[row], d.units, d.final_h[rows_[row].index]);
    if (d.final_c.data) std::copy_n(c_[row], d.units, d.final_c[rows_[row].index]);
  }
}

}  // namespace brnn
