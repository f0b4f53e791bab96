#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "graph/graph.h"

namespace brnn {

// Verifies a graph's description, makes its operators, and gives each value a slot for as long as it is needed.
class GraphBuilder {
 public:
  GraphBuilder(Graph& graph, Constants& constants, int depth) : graph_(graph), constants_(constants), depth_(depth) {}

  void build(const Fields& description);

 private:
  class Spec;

  struct Value {
    int32_t slot;
    uint64_t origins;
  };

  void add_node(const Fields& description);
  int32_t define(const std::string& name, uint64_t origins);
  Operand find(const std::string& name);

  Graph& graph_;
  Constants& constants_;
  int depth_;
  std::unordered_map<std::string, Value> values_;
  std::unordered_map<std::string, int64_t> reads_left_;
  std::vector<int32_t> free_slots_;
};

// A node as messages name it.
std::string node_label(const Fields& node);

}  // namespace brnn
