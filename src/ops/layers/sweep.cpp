#include "ops/layers/sweep.h"

#include <algorithm>

namespace brnn {
namespace {

// Enough rows to repay reading w, whatever the layer's size; narrow layers take more, up to this many gates.
constexpr int64_t kBlockFloats = 16 * 1024;

void copy_or_clear(const float* from, int64_t count, float* to) {
  from ? std::copy_n(from, count, to) : std::fill_n(to, count, 0.0F);
}

}  // namespace

Sweep::Sweep(const Direction& direction, int64_t rows, Carver& carver) {
  const int64_t width = direction.cell->gates() * direction.units;
  const int64_t steps = direction.w ? std::clamp<int64_t>(kBlockFloats / width, kMaxRows, 4 * kMaxRows) / rows : 1;
  capacity_ = steps * rows;
  gates_ = carver.take_rows(capacity_, width);
  h_ = carver.take_rows(rows, direction.units);
  c_ = carver.take_rows(rows, direction.cell->kind() == CellKind::gru ? width : direction.units);
  gru_bias_ = carver.take_rows(1, width).data;
  has_output_ = carver.take<bool>(rows);
  if (direction.w) staged_x_ = direction.w->carve_staging(carver, capacity_);
  staged_h_ = direction.r->carve_staging(carver, rows);
}

void Sweep::run(Context& context, const Direction& direction, std::span<const BatchRow> rows) {
  d_ = &direction;
  rows_ = rows;
  start();
  const int64_t last_step = std::max(direction.first_step, std::min(direction.last_step, rows[0].length));
  const int64_t stride = direction.is_reverse ? -1 : 1;
  const int64_t end = direction.is_reverse ? direction.first_step - 1 : last_step;
  int64_t step = direction.is_reverse ? last_step - 1 : direction.first_step;
  int64_t active = 0;
  bool is_saved = false;
  while (step != end) {
    int64_t block_end = step;
    int64_t filled = 0;
    for (int64_t count = active; block_end != end; block_end += stride) {
      count = rows_at(block_end, count);
      if (filled + count > capacity_) break;
      feed(block_end, count, filled);
      filled += count;
    }
    if (direction.w) direction.w->multiply(staged_x_, filled, {direction.bias, 0}, gates_);

    for (filled = 0; step != block_end; step += stride, filled += active) {
      if (step == direction.saved_step) {
        save_state();
        is_saved = true;
      }
      active = rows_at(step, active);
      advance(step, active, gates_.from(filled));
      emit(step, active);
    }
    if (step != end) context.checkpoint();
  }
  if (!is_saved) save_state();
}

void Sweep::start() {
  const Direction& d = *d_;
  for (int64_t row = 0; row < std::ssize(rows_); ++row) {
    const auto [length, index] = rows_[row];
    copy_or_clear(d.initial_h.from(index).data, d.units, h_[row]);
    copy_or_clear(d.initial_c.from(index).data, d.units, c_[row]);
    has_output_[row] = false;
    for (int64_t step = std::max(length, d.first_kept); step < d.last_kept; ++step) {
      std::fill_n(d.y.at(step - d.first_kept, index), d.units, 0.0F);
    }
  }
  if (d.cell->kind() == CellKind::gru) {
    std::fill_n(gru_bias_, gates_.stride, 0.0F);
    copy_or_clear(d.extra, d.units, gru_bias_ + 2 * d.units);
  }
}

int64_t Sweep::rows_at(int64_t step, int64_t guess) const {
  while (guess > 0 && rows_[guess - 1].length <= step) --guess;
  while (guess < std::ssize(rows_) && rows_[guess].length > step) ++guess;
  return guess;
}

void Sweep::feed(int64_t step, int64_t rows, int64_t first_gate_row) {
  const Direction& d = *d_;
  for (int64_t row = 0; row < rows; ++row) {
    const int64_t index = rows_[row].index;
    if (d.w) {
      d.w->stage(d.x.at(step, index), staged_x_, first_gate_row + row);
    } else {
      const float* projected = d.ids.data ? d.table[*d.ids.at(step, index)] : d.x.at(step, index);
      std::copy_n(projected, d.cell->gates() * d.units, gates_[first_gate_row + row]);
    }
  }
}

void Sweep::add_product(const PackedMatrix& matrix, Rows state, int64_t rows, ConstRows addend, Rows gates) {
  // Whole vectors where the rows have room for them: a partial store is slow to read back.
  const int64_t whole =
      std::min(round_up(matrix.columns(), kMaxLanes), round_up(matrix.columns(), matrix.panel_columns()));
  const int64_t columns = d_->cell->resets_first() && &matrix == d_->r ? matrix.columns() : whole;
  matrix.multiply(matrix.stage(state, rows, staged_h_), rows, addend, gates, 0, columns, backwards_);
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
  if (cell.kind() == CellKind::gru && !cell.resets_first()) {
    add_product(*d.r, h_, rows, {gru_bias_, 0}, c_);
    for_each_row([&](int64_t row) { cell.gru(gates[row], c_[row], h_[row], d.units); });
    return;
  }
  add_product(*d.r, h_, rows, gates, gates);
  if (cell.kind() == CellKind::lstm) {
    for_each_row([&](int64_t row) { cell.lstm(gates[row], d.extra, c_[row], h_[row], d.units); });
  } else if (cell.kind() == CellKind::rnn) {
    for_each_row([&](int64_t row) { cell.rnn(gates[row], h_[row], d.units); });
  } else {
    for_each_row([&](int64_t row) { cell.gru_reset(gates[row], h_[row], c_[row], d.units); });
    const Rows candidates = gates.from(0, 2 * d.units);
    add_product(*d.r_candidate, c_, rows, candidates, candidates);
    for_each_row([&](int64_t row) { cell.gru_update(gates[row], h_[row], d.units); });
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
