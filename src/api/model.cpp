// Loading, and what a loaded model says about itself.
#include <algorithm>

#include "api/handles.h"
#include "kernels/kernels.h"

namespace brnn::api {
namespace {

constexpr int kMaxThreads = 1024;
// Nested graphs load and run by recursion, which must fit a thread's stack.
constexpr int kMostGraphDepth = 256;

LoadOptions read_options(const brnn_options* given) {
  if (!given) return {};
  const brnn_options& options = *given;
  if (options.threads < 0 || options.threads > kMaxThreads)
    fail_input("threads is ", options.threads, ", expected 1 to ", kMaxThreads);
  if (options.max_tensor_bytes < 0 || options.max_loop_trips < 0 || options.max_graph_depth < 0)
    fail_input("a limit is negative");
  if (options.max_graph_depth > kMostGraphDepth)
    fail_input("max_graph_depth is ", options.max_graph_depth, ", expected at most ", kMostGraphDepth);
  return {options.threads,
          read_precision(options.precision),
          options.max_graph_depth,
          {options.max_tensor_bytes, options.max_loop_trips, options.should_stop, options.user_data}};
}

std::vector<brnn_port> describe_ports(const std::vector<Port>& ports) {
  std::vector<brnn_port> views;
  for (const Port& port : ports) {
    views.push_back(
        {port.name.c_str(), static_cast<brnn_dtype>(port.dtype), port.shape ? port.shape->rank() : -1, {}, -1});
    if (port.shape) std::ranges::copy(*port.shape, views.back().shape);
  }
  return views;
}

void load(FunctionRef<Tensor()> read, const char* name, const brnn_options* given, brnn_model** result) {
  required(result, "model") = nullptr;
  const LoadOptions options = read_options(given);
  kernels();  // a wrong BRNN_ISA is not the file's fault
  auto handle = std::make_unique<brnn_model>();
  try {
    const Tensor bytes = read();
    const ModelFile file({bytes.bytes(), static_cast<size_t>(bytes.count())});
    handle->loaded = std::make_shared<const Loaded>(file, options);
  } catch (const Error& error) {
    throw Error(error.fault() == Fault::memory ? Fault::memory : Fault::model,
                text("cannot load ", name, ": ", error.what()));
  }
  handle->inputs = describe_ports(handle->loaded->model.inputs());
  handle->outputs = describe_ports(handle->loaded->model.outputs());
  const stream::Plan& plan = handle->loaded->plan;
  for (const size_t input : plan.timed_inputs) handle->inputs[input].time_axis = plan.inputs[input].time_axis;
  for (const stream::OutputPlan& output : plan.outputs) {
    handle->outputs[output.port].time_axis = plan.tracks[output.track].axis;
  }
  *result = handle.release();
}

}  // namespace

Loaded::Loaded(const ModelFile& file, const LoadOptions& options)
    : model(file, options,
            [&](const Model& self, const Fields& program, Constants& constants) {
              plan = stream::read_plan(self, program, constants);
              plan.checksum = file.checksum();
            }),
      lockstep(model.graph()) {}

}  // namespace brnn::api

using namespace brnn;       // NOLINT(google-build-using-namespace)
using namespace brnn::api;  // NOLINT(google-build-using-namespace)

brnn_status brnn_model_load(const char* path, const brnn_options* options, brnn_model** model) {
  return guarded([&] { load([&] { return read_file(path); }, &required(path, "path"), options, model); });
}

brnn_status brnn_model_load_memory(const void* bytes, size_t size, const char* name, const brnn_options* options,
                                   brnn_model** model) {
  return guarded([&] {
    if (size > 0) required(static_cast<const std::byte*>(bytes), "bytes");
    const auto borrow_bytes = [&] { return Tensor::borrow(DType::boolean, {static_cast<int64_t>(size)}, bytes); };
    load(borrow_bytes, name ? name : "the model", options, model);
  });
}

void brnn_model_free(brnn_model* model) { delete model; }

size_t brnn_model_input_count(const brnn_model* model) { return model ? model->inputs.size() : 0; }

size_t brnn_model_output_count(const brnn_model* model) { return model ? model->outputs.size() : 0; }

const brnn_port* brnn_model_input(const brnn_model* model, size_t index) {
  return index < brnn_model_input_count(model) ? &model->inputs[index] : nullptr;
}

const brnn_port* brnn_model_output(const brnn_model* model, size_t index) {
  return index < brnn_model_output_count(model) ? &model->outputs[index] : nullptr;
}

int32_t brnn_model_threads(const brnn_model* model) { return model ? model->loaded->model.pool().threads() : 0; }

brnn_precision brnn_model_precision(const brnn_model* model) {
  return model ? static_cast<brnn_precision>(BRNN_FP32 + static_cast<int>(model->loaded->model.precision()))
               : BRNN_AS_STORED;
}

const char* brnn_model_program(const brnn_model* model) {
  return model ? model->loaded->model.program().c_str() : nullptr;
}
