#include "ops/activation.h"
#include "ops/layers/linear.h"
#include "ops/layers/makers.h"
#include "ops/layers/weights.h"

namespace brnn {
namespace {

class Dense final : public Op {
 public:
  explicit Dense(NodeSpec& spec)
      : weights_(spec, 1, Matrices::kForm, Matrices::pack), activation_(optional_activation(spec.attrs())) {}

  void run(Call& call) const override {
    std::optional<Matrices> room;
    const std::vector<PackedMatrix>& parts = weights_.get(call, room, Matrices::pack).parts;
    const Tensor& x = call.input(0);
    const int64_t depth = parts[0].depth();
    if (x.rank() == 0 || x.shape().back() != depth) {
      fail_operand(0, "expected ", depth, " features on the last axis, got shape ", x.shape());
    }
    Shape shape = x.shape();
    shape.back() = parts[0].columns() * std::ssize(parts);
    ConstRows bias{optional_floats(call, 2, shape.back(), "bias")};
    Rows y{call.output(0, DType::float32, shape).data<float>(), shape.back()};
    const int64_t rows = shape.count(0, shape.rank() - 1);
    if (rows == 0) return;
    for (const PackedMatrix& part : parts) {
      Linear{part, bias.data, activation_}.apply(call.context, {x.data<float>(), depth}, rows, y);
      bias = bias.from(0, part.columns());
      y = y.from(0, part.columns());
    }
  }

 private:
  Weights<Matrices> weights_;
  Activation activation_;
};

}  // namespace

std::unique_ptr<const Op> make_dense(NodeSpec& spec) { return make_op<Dense>(spec); }

}  // namespace brnn
