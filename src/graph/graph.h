#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "graph/constants.h"
#include "ops/op.h"

namespace brnn {

struct NodeCost {
  double seconds;
  double multiply_adds;
};

// A verified graph with its operators made, and the executor that runs it. Shapes are worked out as it runs, so a new
// shape costs nothing extra and leaves nothing behind.
class Graph final : public Subgraph {
 public:
  // `depth` counts the graphs around this one. At depth 0, an input error names the graph's inputs that led to it.
  Graph(const Fields& description, Constants& constants, int depth = 0);

  size_t input_count() const override { return input_names_.size(); }
  size_t output_count() const override { return outputs_.size(); }
  size_t node_count() const { return nodes_.size(); }

  void run(Context& context, std::span<Tensor> inputs, std::span<Tensor> outputs) const override {
    execute(context, inputs, outputs, {});
  }
  // Adds to `costs`, unless it is empty.
  void execute(Context& context, std::span<Tensor> inputs, std::span<Tensor> outputs, std::span<NodeCost> costs) const;

  // The parts of a run, for a caller that takes several runs through the nodes side by side. Each run has
  // slot_count() slots, and starts with its inputs in the first of them.
  size_t slot_count() const { return slot_count_; }
  const Fields& description(size_t node) const { return nodes_[node].description; }
  const Op& op(size_t node) const { return *nodes_[node].op; }
  Call call(Context& context, size_t node, Tensor* slots) const {
    return {context, slots, nodes_[node].inputs, nodes_[node].outputs};
  }
  void run_node(Context& context, size_t node, Tensor* slots) const;
  // Ends a node whose outputs the caller has set.
  void release_after(size_t node, Tensor* slots) const {
    for (const int32_t slot : nodes_[node].expiring) slots[slot].release();
  }
  void collect(const Tensor* slots, std::span<Tensor> outputs) const;

 private:
  friend class GraphBuilder;

  struct Node {
    std::unique_ptr<const Op> op;
    std::vector<Operand> inputs;
    std::vector<int32_t> outputs;
    std::vector<int32_t> expiring;  // slots that nothing reads after this node
    std::vector<uint64_t> origins;  // for each input, a bit for each of the first 64 graph inputs that it depends on
    Fields description;
  };

  Error explain(const Error& error, const Node& node) const;

  std::vector<std::string> input_names_;  // input i arrives in slot i
  std::vector<Node> nodes_;
  std::vector<Operand> outputs_;
  size_t slot_count_ = 0;
  bool is_outermost_;
};

}  // namespace brnn
