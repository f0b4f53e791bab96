// Runs one graph on several sets of inputs, the lanes, and lets them share the layers that gain from more rows.
// Each lane keeps values of its own, so its result is by construction what it would be alone.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "graph/graph.h"
#include "stream/joins.h"

namespace brnn::stream {

// More lanes gain nothing, and crowd the cache.
constexpr size_t kMaxLanes = 32;

// Says what a lane is to the user, for an input error.
using LaneName = FunctionRef<std::string(size_t lane)>;

class Lockstep {
 public:
  // The graph must outlive this object.
  explicit Lockstep(const Graph& graph);

  // `inputs` and `outputs` hold those of one lane after another. It moves from `inputs`.
  void run(Context& context, size_t lanes, std::span<Tensor> inputs, std::span<Tensor> outputs, LaneName name) const;

 private:
  const Graph& graph_;
  std::vector<Join> joins_;  // one for each node
};

// Runs `action`, and puts `name` before the message of an input error.
void blaming(FunctionRef<std::string()> name, FunctionRef<void()> action);

}  // namespace brnn::stream
