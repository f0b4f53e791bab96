#pragma once

#include <array>

#include "base/fields.h"
#include "kernels/kernels.h"

namespace brnn {

enum class CellKind : uint8_t { lstm, gru, rnn };

// One direction's gate arithmetic, a row at a time. Default cells have kernels of their own; any other is put
// together from simple passes. Gates are overwritten, and every row needs kMaxLanes floats of slack.
class Cell {
 public:
  Cell(const Fields& attrs, size_t direction, size_t directions);

  CellKind kind() const { return kind_; }
  int64_t gates() const { return kind_ == CellKind::lstm ? 4 : kind_ == CellKind::gru ? 3 : 1; }
  // Whether it is a GRU whose reset gate comes before a product of its own.
  bool resets_first() const { return kind_ == CellKind::gru && !linear_before_reset_; }

  void lstm(float* gates, const float* peepholes, float* c, float* h, int64_t units) const {
    is_default_ && !peepholes ? kernels_.cells.lstm(gates, c, h, units) : custom_lstm(gates, peepholes, c, h, units);
  }
  void gru(float* from_x, const float* from_h, float* h, int64_t units) const {
    is_default_ ? kernels_.cells.gru(from_x, from_h, h, units) : custom_gru(from_x, from_h, h, units);
  }
  // The halves of a GRU that resets first, around the product with `reset_h`.
  void gru_reset(float* gates, const float* h, float* reset_h, int64_t units) const;
  void gru_update(float* gates, float* h, int64_t units) const;
  void rnn(float* gates, float* h, int64_t units) const { gate(0, gates, h, units); }

 private:
  void custom_lstm(float* gates, const float* peepholes, float* c, float* h, int64_t units) const;
  void custom_gru(float* from_x, const float* from_h, float* h, int64_t units) const;
  // Clips x in place, then applies that activation.
  void gate(size_t activation, float* x, float* y, int64_t count) const;

  const Kernels& kernels_;
  CellKind kind_;
  std::array<Activation, 3> activations_;
  float clip_;  // 0 for none
  bool input_forget_;
  bool linear_before_reset_;
  bool is_default_;
};

}  // namespace brnn
