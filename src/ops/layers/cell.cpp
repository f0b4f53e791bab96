#include "ops/layers/cell.h"

#include "ops/activation.h"

namespace brnn {

Cell::Cell(const Fields& attrs, size_t direction, size_t directions)
    : kernels_(kernels()),
      kind_(attrs.choice<CellKind>("cell", {{"lstm", CellKind::lstm}, {"gru", CellKind::gru}, {"rnn", CellKind::rnn}})),
      activations_{{{kind_ == CellKind::rnn ? UnaryFn::tanh : UnaryFn::sigmoid}, {UnaryFn::tanh}, {UnaryFn::tanh}}},
      clip_(attrs.number("clip", 0)),
      input_forget_(attrs.flag("input_forget")),
      linear_before_reset_(attrs.flag("linear_before_reset")),
      is_default_(clip_ == 0 && !input_forget_) {
  if (attrs.has("clip") && clip_ <= 0) fail_model("'clip' must be above 0, but is ", clip_);
  if (!attrs.has("activations")) return;
  const std::vector<Fields> listed = attrs.children("activations");
  const size_t count = kind_ == CellKind::lstm ? 3 : kind_ == CellKind::gru ? 2 : 1;
  if (listed.size() != count * directions)
    fail_model("expected ", count * directions, " activations, got ", listed.size());
  for (size_t index = 0; index < count; ++index) {
    const Activation activation = read_activation(listed[direction * count + index]);
    is_default_ &= activation.fn == activations_[index].fn;
    activations_[index] = activation;
  }
}

void Cell::gate(size_t activation, float* x, float* y, int64_t count) const {
  if (clip_ > 0) kernels_.pointwise.unary({UnaryFn::clip, -clip_, clip_}, x, x, count);
  kernels_.pointwise.unary(activations_[activation], x, y, count);
}

void Cell::custom_lstm(float* gates, const float* peepholes, float* c, float* h, int64_t units) const {
  const auto multiply_add = kernels_.cells.multiply_add;
  float* input = gates;
  float* output = gates + units;
  float* forget = gates + 2 * units;
  float* candidate = gates + 3 * units;
  if (peepholes) {
    multiply_add(peepholes, c, input, input, units);
    multiply_add(peepholes + 2 * units, c, forget, forget, units);
    gate(0, input, input, units);
    gate(0, forget, forget, units);
  } else {
    gate(0, gates, gates, 3 * units);
  }
  gate(1, candidate, candidate, units);
  if (input_forget_) kernels_.pointwise.unary({UnaryFn::affine, -1, 1}, input, forget, units);
  multiply_add(input, candidate, nullptr, candidate, units);
  multiply_add(forget, c, candidate, c, units);
  if (peepholes) {
    multiply_add(peepholes + units, c, output, output, units);
    gate(0, output, output, units);
  }
  kernels_.pointwise.unary(activations_[2], c, h, units);
  multiply_add(output, h, nullptr, h, units);
}

void Cell::custom_gru(float* from_x, const float* from_h, float* h, int64_t units) const {
  kernels_.cells.add_scaled(from_h, 1, from_x, 2 * units);
  gate(0, from_x, from_x, 2 * units);
  kernels_.cells.multiply_add(from_x + units, from_h + 2 * units, from_x + 2 * units, from_x + 2 * units, units);
  gru_update(from_x, h, units);
}

void Cell::gru_reset(float* gates, const float* h, float* reset_h, int64_t units) const {
  gate(0, gates, gates, 2 * units);
  kernels_.cells.multiply_add(gates + units, h, nullptr, reset_h, units);
}

void Cell::gru_update(float* gates, float* h, int64_t units) const {
  gate(1, gates + 2 * units, gates + 2 * units, units);
  kernels_.cells.blend(gates, gates + 2 * units, h, units);
}

}  // namespace brnn
