#pragma once

#include <span>
#include <vector>

#include "graph/model.h"
#include "stream/plan.h"

namespace brnn::stream {

// Runs sequences of any lengths, like ones together. `inputs` and the result hold one sequence after another.
std::vector<Tensor> run_many(const Model& model, const Plan& plan, const Lockstep& main_graph, size_t sequences,
                             std::span<Tensor> inputs);

}  // namespace brnn::stream
