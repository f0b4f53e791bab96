#pragma once

#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "ops/layers/packed_matrix.h"
#include "ops/layers/quantise.h"
#include "ops/op.h"

namespace brnn {

// What a layer runs in when the model is loaded with a precision.
inline Precision layer_precision(const Fields& attrs, Precision asked) {
  if (attrs.flag("keep_float")) return Precision::fp32;
  return attrs.flag("sensitive") ? wider(asked) : asked;
}

// A layer's weights in the form `Packed`: made at load if the input is a constant, and else on each call.
template <class Packed>
class Weights {
 public:
  // pack(stored, precision, memory) makes a Packed. Nodes that give the same `form` for a constant share the result.
  template <class Pack>
  Weights(NodeSpec& spec, size_t input, std::string_view form, const Pack& pack) : input_(input) {
    const StoredTensor* stored = spec.take_constant(input);
    if (!stored) return;
    if (stored->dtype != DType::float32 || stored->shape.count() == 0) {
      fail_model("its weights must be floats and not empty, but are ", stored->dtype, " of shape ", stored->shape);
    }
    const Precision precision = spec.precision() ? layer_precision(spec.attrs(), *spec.precision()) : stored->precision;
    constant_ = spec.shared<Packed>(input, text(form, " in ", size_of(precision)),
                                    [&] { return pack(*stored, precision, WeightMemory(spec.arena())); });
  }

  // Null unless they were packed at load.
  const Packed* constant() const { return constant_.get(); }

  // `room` holds weights that are packed for this call only.
  template <class Pack>
  const Packed& get(Call& call, std::optional<Packed>& room, const Pack& pack) const {
    if (constant_) return *constant_;
    const Tensor& tensor = call.input(input_);
    if (tensor.dtype() != DType::float32 || tensor.count() == 0) {
      fail_operand(input_, "weights must be floats and not empty, but are ", tensor.dtype(), " of shape ",
                   tensor.shape());
    }
    return room.emplace(pack(StoredTensor::of(tensor), Precision::fp32, WeightMemory(call.context)));
  }

 private:
  size_t input_;
  std::shared_ptr<const Packed> constant_;
};

// The matrices of a tensor [N, K] or [D, N, K].
struct Matrices {
  Shape shape;
  std::vector<PackedMatrix> parts;
  UnitBlocks order;

  static constexpr std::string_view kForm = "matrices";
  static Matrices pack(const StoredTensor& weights, Precision precision, WeightMemory memory) {
    return pack_in_order(weights, precision, memory, {});
  }
  static Matrices pack_in_order(const StoredTensor& weights, Precision precision, WeightMemory memory,
                                const UnitBlocks& order) {
    const int rank = weights.shape.rank();
    if (rank != 2 && (rank != 3 || weights.shape[0] > 2))
      fail_input("weights of shape ", weights.shape, " are not a matrix or two");
    const int64_t columns = weights.shape[rank - 2];
    if (order.is_cut() && columns != order.columns()) {
      fail_input("expected input weights of ", order.columns(), " rows, got shape ", weights.shape);
    }
    Matrices matrices{weights.shape, {}, order};
    for (int64_t part = 0; part < (rank == 3 ? weights.shape[0] : 1); ++part) {
      matrices.parts.emplace_back(weights, part * columns, columns, precision, memory, order);
    }
    return matrices;
  }
};

// An optional float input that must have `count` values.
inline const float* optional_floats(const Call& call, size_t input, int64_t count, const char* name) {
  const Tensor* tensor = call.optional(input);
  if (!tensor) return nullptr;
  if (tensor->count() != count)
    fail_operand(input, "expected ", count, " values of ", name, ", got shape ", tensor->shape());
  return tensor->data<float>();
}

}  // namespace brnn
