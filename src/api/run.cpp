#include "api/handles.h"

using namespace brnn;       // NOLINT(google-build-using-namespace)
using namespace brnn::api;  // NOLINT(google-build-using-namespace)

namespace {

std::vector<Tensor> run(const Model& model, const brnn_tensor* inputs, size_t count, std::span<NodeCost> costs) {
  model.check_input_count(count);
  std::vector<Tensor> tensors;
  tensors.reserve(count);
  for (size_t index = 0; index < count; ++index) {
    tensors.push_back(borrow((&required(inputs, "inputs"))[index], model.inputs()[index].name));
  }
  return model.run(tensors, costs);
}

}  // namespace

brnn_status brnn_run(const brnn_model* model, const brnn_tensor* inputs, size_t input_count, brnn_result** result) {
  return guarded([&] {
    required(result, "result") = nullptr;
    *result = new brnn_result(run(*required(model, "model").model, inputs, input_count, {}));
  });
}

size_t brnn_result_count(const brnn_result* result) { return result ? result->views.size() : 0; }

const brnn_tensor* brnn_result_output(const brnn_result* result, size_t index) {
  return index < brnn_result_count(result) ? &result->views[index] : nullptr;
}

void brnn_result_free(brnn_result* result) { delete result; }

brnn_status brnn_profile(const brnn_model* model, const brnn_tensor* inputs, size_t input_count, brnn_node_cost* costs,
                         size_t node_count) {
  return guarded([&] {
    const Model& loaded = *required(model, "model").model;
    if (node_count != loaded.graph().node_count())
      fail_input("expected costs for ", loaded.graph().node_count(), " nodes, got ", node_count);
    if (node_count > 0) required(costs, "costs");
    std::vector<NodeCost> measured(node_count);
    run(loaded, inputs, input_count, measured);
    for (size_t index = 0; index < node_count; ++index) {
      costs[index].seconds += measured[index].seconds;
      costs[index].multiply_adds += measured[index].multiply_adds;
    }
  });
}
