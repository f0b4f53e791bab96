// The time loop of one direction.
#pragma once

#include <cstdint>
#include <optional>

#include "base/context.h"
#include "ops/layers/cell.h"
#include "ops/layers/packed_matrix.h"
#include "ops/layers/paired_steps.h"

namespace brnn {

// An array with an entry, or a row of them, for each step and each row of the batch.
template <class T>
struct Grid {
  T* data = nullptr;
  int64_t step_stride = 0;
  int64_t row_stride = 0;

  T* at(int64_t step, int64_t row) const { return data + step * step_stride + row * row_stride; }
};

// A row of the batch. Rows run longest first, so that those which have a given step are always the first few.
struct BatchRow {
  int64_t length;
  int64_t index;
};

// One direction's part in a call, all of it checked.
struct Direction {
  const Cell* cell;
  bool is_reverse;
  int64_t units;
  UnitBlocks blocks;

  // The gates' inputs are x * w + bias; or with no w, x itself; or with ids, those rows of `table`.
  Grid<const float> x;
  const PackedMatrix* w;
  const float* bias;
  Grid<const int64_t> ids;
  ConstRows table;

  const PackedMatrix* r;
  const PackedMatrix* r_candidate;  // of a GRU that resets first
  const float* extra;
  ConstRows initial_h;
  ConstRows initial_c;
  Grid<const Bool> mask;
  bool repeats_masked;
  ConstRows initial_y;  // what is repeated before the first real step

  // Steps [first_step, last_step) run, and [first_kept, last_kept) go to y, which starts with the first of them.
  int64_t first_step;
  int64_t last_step;
  int64_t first_kept;
  int64_t last_kept;
  Grid<float> y;
  // The final state is the one before this step, if the sweep gets there.
  int64_t saved_step;
  Rows final_h;
  Rows final_c;
};

// Runs a direction over some rows. Inputs are projected a block of steps at a time, which makes that work a matrix
// product and keeps its memory bounded.
class Sweep {
 public:
  // No sweep takes more rows, so that its gates stay in cache.
  static constexpr int64_t kMaxRows = 48;

  // A thread's share of a product reads at least this much of the weights: handing it over takes microseconds.
  static constexpr int64_t kLeastShareBytes = 256 * 1024;

  // Lays out memory for up to `rows` rows. With several `workers`, it must run on the calling thread.
  Sweep(Context& context, const Direction& direction, int64_t steps, int64_t rows, int workers, Carver& carver);

  void run(const Direction& direction, std::span<const BatchRow> rows);

 private:
  // The steps up to `end`, whose gates take `rows` rows.
  struct Block {
    int64_t end;
    int64_t rows;
  };

  void start();
  int64_t rows_at(int64_t step, int64_t guess) const;
  bool is_real(int64_t step, int64_t row) const { return !d_->mask.data || *d_->mask.at(step, rows_[row].index) != 0; }
  Block feed(int64_t step, int64_t end, Rows gates);
  void project(int64_t rows, Rows gates, int64_t first_column) const;
  void multiply(const PackedMatrix& matrix, const Product& product) const;
  void advance(int64_t step, int64_t rows, Rows gates);
  void update(int64_t row, float* gates, const float* from_h, int64_t first) const;
  void add_product(const PackedMatrix& matrix, Rows state, int64_t rows, ConstRows addend, Rows gates);
  void emit(int64_t step, int64_t rows) const;
  void save_state() const;

  Context& context_;
  int workers_;
  const Direction* d_ = nullptr;
  std::span<const BatchRow> rows_;
  int64_t capacity_;  // a block's rows
  Rows gates_;
  Rows next_gates_;
  SideProduct* projection_;  // of the next block, if that runs beside this block's steps
  std::optional<PairedSteps> paired_;
  Rows h_;
  Rows c_;  // an LSTM's cells, or what a GRU's recurrent product gives or takes
  float* bias_;
  float* extra_;  // an LSTM's peepholes, or the bias of a GRU's recurrent product
  bool* has_output_;
  StagedRows staged_x_{};
  StagedRows staged_h_;
  bool backwards_ = false;
  bool is_at_rest_ = false;  // h is all zeros, and so is its product
};

}  // namespace brnn
