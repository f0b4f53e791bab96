#include "graph/graph.h"

#include <chrono>

#include "graph/graph_builder.h"

namespace brnn {
namespace {

// Reading the clock costs as much as a tiny node.
constexpr size_t kNodesPerCheckpoint = 8;

}  // namespace

Graph::Graph(const Fields& description, Constants& constants, int depth)
    : input_names_(description.strings("inputs")), is_outermost_(depth == 0) {
  GraphBuilder(*this, constants, depth).build(description);
}

void Graph::execute(Context& context, std::span<Tensor> inputs, std::span<Tensor> outputs,
                    std::span<NodeCost> costs) const {
  if (inputs.size() != input_count() || outputs.size() != output_count()) {
    fail_model("a graph of ", input_count(), " inputs and ", output_count(), " outputs was run with ", inputs.size(),
               " and ", outputs.size());
  }
  const TensorList slots(context, slot_count_);
  std::ranges::move(inputs, slots.span().begin());
  for (size_t index = 0; index < nodes_.size(); ++index) {
    if (costs.empty()) {
      run_node(context, index, slots.span().data());
      continue;
    }
    const double done_before = context.multiply_adds();
    const auto start = std::chrono::steady_clock::now();
    run_node(context, index, slots.span().data());
    costs[index].seconds += std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
    costs[index].multiply_adds += context.multiply_adds() - done_before;
  }
  collect(slots.span().data(), outputs);
}

void Graph::run_node(Context& context, size_t node, Tensor* slots) const {
  if (node % kNodesPerCheckpoint == kNodesPerCheckpoint - 1) context.checkpoint();
  try {
    Call arguments = call(context, node, slots);
    op(node).run(arguments);
  } catch (const Error& error) {
    throw explain(error, nodes_[node]);
  }
  release_after(node, slots);
}

void Graph::collect(const Tensor* slots, std::span<Tensor> outputs) const {
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Operand& output = outputs_[index];
    outputs[index] = output.constant ? *output.constant : slots[output.slot];
  }
}

Error Graph::explain(const Error& error, const Node& node) const {
  if (error.fault() == Fault::interrupted) return error;
  std::string names;
  if (is_outermost_ && error.fault() == Fault::input) {
    const auto blamed = static_cast<size_t>(error.operand());
    uint64_t origins = blamed < node.origins.size() ? node.origins[blamed] : 0;
    if (origins == 0) {
      for (const uint64_t each : node.origins) origins |= each;
    }
    for (size_t input = 0; input < input_names_.size() && input < 64; ++input) {
      if (origins >> input & 1) names += text(names.empty() ? "input '" : ", '", input_names_[input], "'");
    }
  }
  return {error.fault(),
          text(names, names.empty() ? "" : ": ", error.what(), " (in ", node_label(node.description), ")")};
}

}  // namespace brnn
