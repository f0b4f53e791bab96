#pragma once

#include <algorithm>
#include <cstdint>

#include "base/context.h"
#include "base/stored_tensor.h"
#include "kernels/kernels.h"
#include "ops/layers/unit_blocks.h"

namespace brnn {

// Rows of floats, `stride` apart.
template <class Float>
struct RowsOf {
  Float* data = nullptr;
  int64_t stride = 0;

  Float* operator[](int64_t row) const { return data + row * stride; }
  RowsOf from(int64_t row, int64_t column = 0) const { return {data ? data + row * stride + column : data, stride}; }
  operator RowsOf<const Float>() const { return {data, stride}; }  // NOLINT(google-explicit-constructor)
};
using Rows = RowsOf<float>;
using ConstRows = RowsOf<const float>;

// A stride for rows of scratch memory: aligned, with the slack that kernels need, and off the powers of two at which
// rows would compete for the same cache sets.
constexpr int64_t padded_stride(int64_t floats) { return round_up(floats, kMaxLanes) + kMaxLanes; }

// Input rows in a matrix's precision.
struct StagedRows {
  std::byte* data;
  int64_t stride;
  RowScale* scales;
};

// Hands out consecutive, aligned parts of one piece of scratch memory. Without memory, it only adds up their sizes.
class Carver {
 public:
  explicit Carver(std::byte* memory = nullptr) : memory_(memory) {}

  template <class T>
  T* take(int64_t count) {
    T* part = memory_ ? reinterpret_cast<T*>(memory_ + used_) : nullptr;
    used_ += round_up(count * static_cast<int64_t>(sizeof(T)), kCacheLine);
    return part;
  }
  Rows take_rows(int64_t count, int64_t width) {
    return {take<float>(count * padded_stride(width)), padded_stride(width)};
  }
  int64_t used() const { return used_; }

 private:
  std::byte* memory_;
  int64_t used_ = 0;
};

// Memory for each worker, in which it lays out a `Parts(Carver&)` of its own.
template <class LayOut>
class WorkerScratch {
 public:
  WorkerScratch(Context& context, int workers, const LayOut& lay_out) : lay_out_(lay_out) {
    Carver sizer;
    lay_out(sizer);
    bytes_ = sizer.used();
    memory_ = context.scratch(bytes_ * workers);
  }
  auto operator[](int worker) const {
    Carver carver(memory_.data() + worker * bytes_);
    return lay_out_(carver);
  }

 private:
  LayOut lay_out_;
  int64_t bytes_;
  Buffer memory_;
};

// Where weights are packed: in the model's memory at load, or else in a call's.
class WeightMemory {
 public:
  explicit WeightMemory(Arena& arena) : arena_(&arena) {}
  explicit WeightMemory(Context& context) : context_(&context) {}

  bool is_lasting() const { return arena_ != nullptr; }
  Buffer take(int64_t bytes) const { return arena_ ? arena_->take(bytes) : context_->scratch(bytes); }
  Buffer scratch(int64_t bytes) const { return arena_ ? Buffer(bytes) : context_->scratch(bytes); }

 private:
  Arena* arena_ = nullptr;
  Context* context_ = nullptr;
};

// Weights in the layout of kernels/matrix.h: `columns` outputs, each a dot product with `depth` inputs.
class PackedMatrix {
 public:
  // With no weights yet.
  PackedMatrix(int64_t columns, int64_t depth, Precision precision, WeightMemory memory);
  // From that many rows of `weights`.
  PackedMatrix(const StoredTensor& weights, int64_t first_row, int64_t columns, Precision precision,
               WeightMemory memory, const UnitBlocks& order = {});

  // Takes all the weights from rows of a tensor, one for each column.
  void fill(const StoredTensor& weights, int64_t first_row, WeightMemory memory, const UnitBlocks& order = {});
  // Takes all the weights of a float32 matrix from `depth` rows of `columns` values.
  void fill_transposed(ConstRows weights);

  int64_t columns() const { return columns_; }
  int64_t depth() const { return depth_; }
  Precision precision() const { return precision_; }
  const MatrixKernel& kernel() const { return *kernel_; }
  int64_t bytes() const { return memory_.capacity(); }
  // The columns and the zeros after them, as far as a row of scratch memory has room: a partial vector is slow.
  int64_t whole_columns() const { return std::min(round_up(columns_, kMaxLanes), padded_columns_); }
  int64_t panel_columns() const { return panel_columns_; }
  // A rough cost of one input row, for deciding on threads.
  double cycles_per_row() const {
    return static_cast<double>(columns_ * depth_) / (precision_ == Precision::fp32 ? 16 : 32);
  }

  StagedRows carve_staging(Carver& carver, int64_t rows) const;
  void stage(const float* row, const StagedRows& staged, int64_t index) const {
    staged.scales[index] = kernel_->stage(row, depth_, staged.data + index * staged.stride);
  }
  // Stages `count` rows in `room`, unless they can be used where they are.
  StagedRows stage(ConstRows rows, int64_t count, const StagedRows& room) const {
    if (precision_ == Precision::fp32) {
      return {reinterpret_cast<std::byte*>(const_cast<float*>(rows.data)), rows.stride * kGroupBytes, nullptr};
    }
    for (int64_t row = 0; row < count; ++row) stage(rows[row], room, row);
    return room;
  }

  // y = addend + x * w. `columns` may run on to the end of a panel, where the weights are zero.
  Product product(const StagedRows& x, int64_t rows, ConstRows addend, Rows y, int64_t columns,
                  bool backwards = false) const {
    const float* scales = memory_.as<float>();
    return {x.data,      x.stride,      x.scales, panels_,  panel_stride_, scales,  scales + padded_columns_,
            addend.data, addend.stride, y.data,   y.stride, rows,          columns, groups_,
            backwards};
  }
  // Up to `count` of a product's columns, from the start of a panel on.
  Product columns_of(Product product, int64_t first, int64_t count) const {
    product.w += first / panel_columns_ * panel_stride_;
    product.w_scales += first;
    product.w_sums += first;
    if (product.addend) product.addend += first;
    product.y += first;
    product.columns = std::min(count, product.columns - first);
    return product;
  }
  // A float32 product over the inputs from `first` up to `last`.
  Product inputs_of(Product product, int64_t first, int64_t last) const {
    product.x += first * kGroupBytes;
    product.w += first * panel_columns_ * kGroupBytes;
    product.groups = last - first;
    return product;
  }
  void multiply(const StagedRows& x, int64_t rows, ConstRows addend, Rows y) const {
    kernel_->multiply(product(x, rows, addend, y, columns_));
  }

 private:
  float* panel(int64_t column) { return reinterpret_cast<float*>(panels_ + column / panel_columns_ * panel_stride_); }

  const MatrixKernel* kernel_;
  Precision precision_;
  int64_t columns_;
  int64_t depth_;
  int64_t groups_;
  int64_t panel_columns_;
  int64_t padded_columns_;
  int64_t panel_stride_;
  Buffer memory_;  // each column's scale, each column's sum, then the panels
  std::byte* panels_;
};

}  // namespace brnn
