#include <algorithm>
#include <limits>
#include <vector>

#include "ops/families.h"
#include "ops/operands.h"
#include "ops/strided_copy.h"

namespace brnn {
namespace {

constexpr size_t kAnyNumber = std::numeric_limits<size_t>::max();

class Require final : public Op {
 public:
  explicit Require(NodeSpec& spec) : message_(spec.attrs().string("message")) {}

  void run(Call& call) const override {
    const std::span condition = call.input(1).values<Bool>();
    if (std::ranges::find(condition, 0) != condition.end()) fail_operand(1, message_);
    call.set_output(0, call.input(0));
  }

 private:
  std::string message_;
};

std::unique_ptr<const Subgraph> checked_subgraph(NodeSpec& spec, std::string_view name, size_t inputs, size_t outputs) {
  auto graph = spec.subgraph(name);
  if (graph->input_count() != inputs || graph->output_count() < outputs) {
    fail_model("'", name, "' has ", graph->input_count(), " inputs and ", graph->output_count(), " outputs, but needs ",
               inputs, " and ", outputs);
  }
  return graph;
}

class If final : public Op {
 public:
  explicit If(NodeSpec& spec) : then_(branch(spec, "then")), else_(branch(spec, "else")) {}

  void run(Call& call) const override {
    const Subgraph& graph = call.input(0).scalar<Bool>() ? *then_ : *else_;
    const TensorList arguments(call.context, graph.input_count());
    const TensorList results(call.context, graph.output_count());
    for (size_t index = 0; index < graph.input_count(); ++index) arguments[index] = call.input(index + 1);
    graph.run(call.context, arguments.span(), results.span());
    for (size_t index = 0; index < call.output_count(); ++index) {
      if (call.wants(index)) call.set_output(index, std::move(results[index]));
    }
  }

 private:
  static std::unique_ptr<const Subgraph> branch(NodeSpec& spec, std::string_view name) {
    if (!spec.has_input(0)) fail_model("the condition is missing");
    return checked_subgraph(spec, name, spec.input_count() - 1, spec.output_count());
  }

  std::unique_ptr<const Subgraph> then_;
  std::unique_ptr<const Subgraph> else_;
};

Shape stacked(int64_t count, const Shape& shape) {
  Shape result{count};
  for (const int64_t size : shape) result.push_back(size);
  return result;
}

// Puts `value` at place `trip` of a stack that doubles when it is full.
void push(Context& context, Tensor& stack, const Tensor& value, int64_t trip, int64_t max_trips) {
  constexpr int64_t kFirstCapacity = 16;
  if (trip > 0 && (value.dtype() != stack.dtype() || stacked(stack.size(0), value.shape()) != stack.shape())) {
    fail_input("a loop's output changes its type or shape, to ", value.dtype(), " ", value.shape(), " on trip ", trip);
  }
  const int64_t bytes = value.byte_count();
  if (trip == 0 || trip == stack.size(0)) {
    const int64_t capacity = std::min(max_trips, std::max(kFirstCapacity, 2 * trip));
    Tensor larger = context.allocate(value.dtype(), stacked(capacity, value.shape()));
    copy_bytes(larger.bytes(), stack.bytes(), trip * bytes);
    stack = std::move(larger);
  }
  copy_bytes(stack.bytes() + trip * bytes, value.bytes(), bytes);
}

template <class T>
Tensor make_scalar(Context& context, T value) {
  Tensor scalar = context.allocate(kDTypeOf<T>, {});
  *scalar.data<T>() = value;
  return scalar;
}

class Loop final : public Op {
 public:
  explicit Loop(NodeSpec& spec) {
    const size_t inputs = std::max(spec.input_count(), kFirstCarried);
    carried_ = static_cast<size_t>(spec.attrs().integer_in("carried", 0, static_cast<int64_t>(inputs - kFirstCarried)));
    body_ = checked_subgraph(spec, "body", inputs, 1 + std::max(carried_, spec.output_count()));
    scans_.resize(body_->output_count() - 1 - carried_);
    if (!spec.attrs().has("scanned")) return;
    const std::vector<Fields> declared = spec.attrs().children("scanned");
    if (declared.size() != scans_.size()) fail_model("'scanned' must have ", scans_.size(), " entries");
    std::ranges::transform(declared, scans_.begin(), read_scan);
  }

  void run(Call& call) const override {
    Context& context = call.context;
    const int64_t max_trips = call.optional(0) ? call.input(0).scalar<int64_t>() : std::numeric_limits<int64_t>::max();
    const bool has_condition = call.optional(1) != nullptr;
    const TensorList arguments(context, body_->input_count());
    // The condition, the carried values and the scanned values of the last trip.
    const TensorList results(context, body_->output_count());
    const TensorList stacks(context, scans_.size());
    results[0] = has_condition ? call.input(1) : make_scalar<Bool>(context, 1);
    for (size_t index = 0; index < carried_; ++index) results[1 + index] = call.input(kFirstCarried + index);

    int64_t trips = 0;
    for (; trips < max_trips && (!has_condition || results[0].scalar<Bool>()); ++trips) {
      context.count_loop_trip();
      context.checkpoint();
      arguments[0] = make_scalar(context, trips);
      for (size_t index = 1; index < body_->input_count(); ++index) {
        arguments[index] = index < kFirstCarried + carried_ ? std::move(results[index - 1]) : Tensor(call.input(index));
      }
      body_->run(context, arguments.span(), results.span());
      for (size_t scan = 0; scan < scans_.size(); ++scan) {
        Tensor& value = results[1 + carried_ + scan];
        if (call.wants(carried_ + scan)) push(context, stacks[scan], value, trips, max_trips);
        value.release();
      }
    }

    for (size_t index = 0; index < call.output_count(); ++index) {
      if (!call.wants(index)) continue;
      if (index < carried_) {
        call.set_output(index, std::move(results[1 + index]));
      } else if (trips == 0) {
        call.output(index, scans_[index - carried_].dtype, scans_[index - carried_].empty_shape);
      } else {
        const Tensor& stack = stacks[index - carried_];
        Shape shape = stack.shape();
        shape[0] = trips;
        call.set_output(index, stack.view(shape));
      }
    }
  }

 private:
  static constexpr size_t kFirstCarried = 2;

  // What a scanned output is when there are no trips.
  struct Scan {
    DType dtype = DType::float32;
    Shape empty_shape{0};
  };

  static Scan read_scan(const Fields& declared) {
    Scan scan{read_dtype(declared, "dtype")};
    if (!declared.has("shape")) return scan;
    const std::vector<int64_t> sizes = declared.sizes("shape");
    if (sizes.size() >= kMaxRank) fail_model("a scanned value has too many axes");
    for (const int64_t size : sizes) scan.empty_shape.push_back(std::max<int64_t>(size, 0));
    return scan;
  }

  size_t carried_;
  std::unique_ptr<const Subgraph> body_;
  std::vector<Scan> scans_;
};

}  // namespace

std::span<const OpEntry> control_ops() {
  static constexpr OpEntry kOps[] = {
      {"require", 1, make_op<Require>},
      {"if", kAnyNumber, make_op<If>},
      {"loop", kAnyNumber, make_op<Loop>},
  };
  return kOps;
}

}  // namespace brnn
