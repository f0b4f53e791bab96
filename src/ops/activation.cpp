#include "ops/activation.h"

namespace brnn {

Activation read_activation(const Fields& activation) {
  using enum UnaryFn;
  const auto fn = activation.choice<UnaryFn>("fn", {{"identity", identity},
                                                    {"relu", relu},
                                                    {"leaky_relu", leaky_relu},
                                                    {"thresholded_relu", thresholded_relu},
                                                    {"elu", elu},
                                                    {"sigmoid", sigmoid},
                                                    {"hard_sigmoid", hard_sigmoid},
                                                    {"hard_swish", hard_swish},
                                                    {"swish", swish},
                                                    {"tanh", tanh},
                                                    {"scaled_tanh", scaled_tanh},
                                                    {"softplus", softplus},
                                                    {"softsign", softsign},
                                                    {"gelu", gelu},
                                                    {"erf", erf},
                                                    {"affine", affine},
                                                    {"clip", clip},
                                                    {"exp", exp},
                                                    {"log", log},
                                                    {"sqrt", sqrt},
                                                    {"square", square},
                                                    {"cube", cube},
                                                    {"reciprocal", reciprocal},
                                                    {"sin", sin},
                                                    {"cos", cos},
                                                    {"atan", atan},
                                                    {"floor", floor},
                                                    {"ceil", ceil},
                                                    {"round", round},
                                                    {"abs", abs},
                                                    {"neg", neg},
                                                    {"sign", sign}});
  return {fn, activation.number("alpha", 0), activation.number("beta", 0)};
}

Activation optional_activation(const Fields& attrs) {
  return attrs.has("activation") ? read_activation(attrs.child("activation")) : Activation{};
}

double cycles_per_element(const Activation& activation) {
  using enum UnaryFn;
  switch (activation.fn) {
    case identity:
      return 0;
    case elu:
    case sigmoid:
    case swish:
    case tanh:
    case scaled_tanh:
    case exp:
      return 1;
    case softplus:
    case gelu:
    case erf:
    case log:
    case atan:
      return 3;
    case sin:
    case cos:
      return 20;
    default:
      return 0.25;
  }
}

}  // namespace brnn
