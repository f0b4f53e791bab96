#include "graph/graph_builder.h"

#include <algorithm>

namespace brnn {

class GraphBuilder::Spec final : public NodeSpec {
 public:
  Spec(GraphBuilder& builder, const Fields& node)
      : inputs(node.strings("inputs")),
        outputs(node.strings("outputs")),
        taken(inputs.size()),
        builder_(builder),
        attrs_(node.has("attrs") ? node.child("attrs") : Fields()) {}

  const Fields& attrs() const override { return attrs_; }
  size_t input_count() const override { return inputs.size(); }
  size_t output_count() const override { return outputs.size(); }
  bool has_input(size_t index) const override { return index < inputs.size() && !inputs[index].empty(); }
  bool is_read(size_t output) const override {
    return output < outputs.size() && !outputs[output].empty() && builder_.reads_left_.contains(outputs[output]);
  }
  std::unique_ptr<const Subgraph> subgraph(std::string_view attribute) override {
    return std::make_unique<const Graph>(attrs_.child(attribute), builder_.constants_, builder_.depth_ + 1);
  }
  const Precision* precision() const override { return builder_.constants_.precision(); }
  Arena& arena() override { return builder_.constants_.arena(); }

  const StoredTensor* take_constant(size_t index) override {
    if (!has_input(index) || builder_.values_.contains(inputs[index])) return nullptr;
    const StoredTensor* stored = builder_.constants_.stored(inputs[index]);
    taken[index] = stored != nullptr;
    return stored;
  }

  const std::vector<std::string> inputs;
  const std::vector<std::string> outputs;
  std::vector<bool> taken;

 private:
  std::shared_ptr<const void> derive(size_t index, std::string_view form,
                                     FunctionRef<std::shared_ptr<const void>()> make) override {
    return builder_.constants_.derived(inputs[index], form, make);
  }

  GraphBuilder& builder_;
  Fields attrs_;
};

void GraphBuilder::build(const Fields& description) {
  if (depth_ > constants_.max_graph_depth()) {
    fail_model("its graphs nest past the limit of ", constants_.max_graph_depth(), " (max_graph_depth)");
  }
  const std::vector<Fields> nodes = description.children("nodes");
  const std::vector<std::string> outputs = description.strings("outputs");
  for (const Fields& node : nodes) {
    for (const std::string& name : node.strings("inputs")) ++reads_left_[name];
  }
  for (const std::string& name : outputs) ++reads_left_[name];

  for (size_t index = 0; index < graph_.input_names_.size(); ++index) {
    define(graph_.input_names_[index], index < 64 ? uint64_t{1} << index : 0);
  }
  graph_.nodes_.reserve(nodes.size());
  for (const Fields& node : nodes) {
    try {
      add_node(node);
    } catch (const Error& error) {
      if (error.fault() == Fault::memory) throw;
      fail_model(node_label(node), ": ", error.what());
    }
  }
  for (const std::string& name : outputs) graph_.outputs_.push_back(find(name));
}

void GraphBuilder::add_node(const Fields& description) {
  const OpEntry& entry = find_op(description.string("op"));
  Spec spec(*this, description);
  if (spec.outputs.empty() || spec.outputs.size() > entry.max_outputs)
    fail_model("it cannot have ", spec.outputs.size(), " outputs");
  Graph::Node node{entry.make(spec), {}, {}, {}, {}, description};

  uint64_t origins = 0;
  for (size_t index = 0; index < spec.inputs.size(); ++index) {
    const std::string& name = spec.inputs[index];
    Operand operand = spec.has_input(index) && !spec.taken[index] ? find(name) : Operand{};
    const bool is_computed = operand.slot != Operand::kNoSlot;
    if (is_computed && --reads_left_[name] == 0) {
      node.expiring.push_back(operand.slot);
      operand.is_last_use = std::ranges::count(node.inputs, operand.slot, &Operand::slot) == 0;
    }
    node.inputs.push_back(operand);
    node.origins.push_back(is_computed ? values_.at(name).origins : 0);
    origins |= node.origins.back();
  }
  for (size_t index = 0; index < spec.outputs.size(); ++index) {
    const bool is_read = spec.is_read(index);
    node.outputs.push_back(is_read || index == 0 ? define(is_read ? spec.outputs[index] : "", origins)
                                                 : Operand::kNoSlot);
    if (!is_read && index == 0) node.expiring.push_back(node.outputs[0]);
  }
  free_slots_.insert(free_slots_.end(), node.expiring.begin(), node.expiring.end());
  graph_.nodes_.push_back(std::move(node));
}

int32_t GraphBuilder::define(const std::string& name, uint64_t origins) {
  if (free_slots_.empty()) free_slots_.push_back(static_cast<int32_t>(graph_.slot_count_++));
  const int32_t slot = free_slots_.back();
  free_slots_.pop_back();
  if (name.empty()) return slot;
  if (!values_.emplace(name, Value{slot, origins}).second) fail_model("'", name, "' is defined twice");
  return slot;
}

Operand GraphBuilder::find(const std::string& name) {
  const auto found = values_.find(name);
  return found != values_.end() ? Operand{nullptr, found->second.slot} : Operand{&constants_.tensor(name)};
}

std::string node_label(const Fields& node) {
  const bool is_named = node.has("name") && !node.string("name").empty();
  return is_named ? text(node.string("op"), " node '", node.string("name"), "'")
                  : text("a ", node.string("op"), " node");
}

}  // namespace brnn
