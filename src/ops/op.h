// What an operator is given when the model loads (NodeSpec) and when it runs (Call).
//
// A file may say anything, so an operator checks its attributes when it is made (fail_model) and its inputs' types,
// ranks and sizes on each call (fail_input, or fail_operand to blame one input).
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "base/context.h"
#include "base/fields.h"
#include "base/function_ref.h"
#include "base/stored_tensor.h"
#include "base/tensor.h"

namespace brnn {

// Where a node finds an input: among the model's constants, in a slot of the running graph, or nowhere.
struct Operand {
  static constexpr int32_t kNoSlot = -1;

  const Tensor* constant = nullptr;
  int32_t slot = kNoSlot;
  bool is_last_use = false;
};

class Call {
 public:
  Call(Context& context, Tensor* slots, std::span<const Operand> inputs, std::span<const int32_t> outputs)
      : context(context), slots_(slots), inputs_(inputs), outputs_(outputs) {}

  Context& context;

  size_t input_count() const { return inputs_.size(); }
  size_t output_count() const { return outputs_.size(); }

  // Null if the input is absent.
  const Tensor* optional(size_t index) const {
    if (index >= inputs_.size()) return nullptr;
    const Operand& operand = inputs_[index];
    return operand.slot == Operand::kNoSlot ? operand.constant : &slots_[operand.slot];
  }
  const Tensor& input(size_t index) const {
    const Tensor* tensor = optional(index);
    if (!tensor) fail_model("input ", index, " is missing");
    return *tensor;
  }
  // Whether nothing will read this input's memory again, so that an output may take its place.
  bool may_overwrite(size_t index) const {
    return inputs_[index].is_last_use && input(index).buffer().is_sole_handle();
  }

  // Output 0 always has a place. A later one that nobody reads has none, and must not be set.
  bool wants(size_t index) const { return index < outputs_.size() && outputs_[index] != Operand::kNoSlot; }
  Tensor& set_output(size_t index, Tensor tensor) { return slots_[outputs_[index]] = std::move(tensor); }
  Tensor& output(size_t index, DType dtype, const Shape& shape) {
    return set_output(index, context.allocate(dtype, shape));
  }

 private:
  Tensor* slots_;
  std::span<const Operand> inputs_;
  std::span<const int32_t> outputs_;
};

// Immutable once made: many threads run one operator at once.
class Op {
 public:
  virtual ~Op() = default;
  // Sets every output that is wanted.
  virtual void run(Call& call) const = 0;
};

class Subgraph {
 public:
  virtual ~Subgraph() = default;
  virtual size_t input_count() const = 0;
  virtual size_t output_count() const = 0;
  // Moves from `inputs`. An output may share memory with an input, a constant or another output.
  virtual void run(Context& context, std::span<Tensor> inputs, std::span<Tensor> outputs) const = 0;
};

// A run of tensors in recycled memory, where a std::vector would allocate.
class TensorList {
 public:
  TensorList(Context& context, size_t count)
      : memory_(context.scratch(static_cast<int64_t>(count * sizeof(Tensor)))), tensors_(memory_.as<Tensor>(), count) {
    std::uninitialized_default_construct(tensors_.begin(), tensors_.end());
  }
  TensorList(const TensorList&) = delete;
  TensorList& operator=(const TensorList&) = delete;
  ~TensorList() { std::destroy(tensors_.begin(), tensors_.end()); }

  Tensor& operator[](size_t index) const { return tensors_[index]; }
  std::span<Tensor> span() const { return tensors_; }

 private:
  Buffer memory_;
  std::span<Tensor> tensors_;
};

class NodeSpec {
 public:
  virtual ~NodeSpec() = default;

  virtual const Fields& attrs() const = 0;
  virtual size_t input_count() const = 0;
  virtual size_t output_count() const = 0;
  virtual bool has_input(size_t index) const = 0;
  virtual bool is_read(size_t output) const = 0;
  // The graph in this attribute.
  virtual std::unique_ptr<const Subgraph> subgraph(std::string_view attribute) = 0;

  // The precision asked for at load, or null to keep each tensor's own.
  virtual const Precision* precision() const = 0;
  // Memory for what the operator keeps as long as the model lives.
  virtual Arena& arena() = 0;
  // Null unless the input is a constant. The operator keeps what it needs of it: Call will not have that input.
  virtual const StoredTensor* take_constant(size_t index) = 0;
  // What `make` derives from a constant input, made once for all nodes that ask with the same constant and `form`.
  template <class T, class Make>
  std::shared_ptr<const T> shared(size_t index, std::string_view form, const Make& make) {
    const auto make_erased = [&]() -> std::shared_ptr<const void> { return std::make_shared<const T>(make()); };
    return std::static_pointer_cast<const T>(derive(index, form, make_erased));
  }

 private:
  virtual std::shared_ptr<const void> derive(size_t index, std::string_view form,
                                             FunctionRef<std::shared_ptr<const void>()> make) = 0;
};

// One row of an operator family's table.
struct OpEntry {
  std::string_view name;
  size_t max_outputs;
  std::unique_ptr<const Op> (*make)(NodeSpec& spec);
};

template <class T>
std::unique_ptr<const Op> make_op(NodeSpec& spec) {
  return std::make_unique<const T>(spec);
}

// Refuses an unknown name.
const OpEntry& find_op(std::string_view name);

}  // namespace brnn
