#include "api/handles.h"
#include "stream/ragged.h"

using namespace brnn;       // NOLINT(google-build-using-namespace)
using namespace brnn::api;  // NOLINT(google-build-using-namespace)

namespace {

std::vector<Tensor> borrow_inputs(const Model& model, const brnn_tensor* inputs, size_t count, size_t sequences) {
  model.check_input_count(count);
  std::vector<Tensor> tensors;
  tensors.reserve(count * sequences);
  for (size_t index = 0; index < count * sequences; ++index) {
    tensors.push_back(borrow((&required(inputs, "inputs"))[index], model.inputs()[index % count].name));
  }
  return tensors;
}

std::vector<Tensor> run(const Model& model, const brnn_tensor* inputs, size_t count, std::span<NodeCost> costs) {
  std::vector<Tensor> tensors = borrow_inputs(model, inputs, count, 1);
  return model.run(tensors, costs);
}

}  // namespace

brnn_status brnn_run(const brnn_model* model, const brnn_tensor* inputs, size_t input_count, brnn_result** result) {
  return guarded([&] {
    required(result, "result") = nullptr;
    *result = new brnn_result(run(required(model, "model").loaded->model, inputs, input_count, {}));
  });
}

brnn_status brnn_run_many(const brnn_model* model, const brnn_tensor* inputs, size_t input_count, size_t sequence_count,
                          brnn_result** result) {
  return guarded([&] {
    required(result, "result") = nullptr;
    const Loaded& loaded = *required(model, "model").loaded;
    std::vector<Tensor> tensors = borrow_inputs(loaded.model, inputs, input_count, sequence_count);
    *result = new brnn_result(stream::run_many(loaded.model, loaded.plan, loaded.lockstep, sequence_count, tensors));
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
    const Model& loaded = required(model, "model").loaded->model;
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
