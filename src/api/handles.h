// What the C interface's handles hold, and the conversions that all its functions share.
#pragma once

#include <bit>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "base/function_ref.h"
#include "brnn_rt.h"
#include "graph/model.h"
#include "stream/plan.h"

namespace brnn::api {

// A model with what streams and ragged rows need of it. Its handle and its streams share it.
struct Loaded {
  Loaded(const ModelFile& file, const LoadOptions& options);

  stream::Plan plan;  // filled in while the model loads
  Model model;
  stream::Lockstep lockstep;
};

}  // namespace brnn::api

struct brnn_model {
  std::shared_ptr<const brnn::api::Loaded> loaded;
  std::vector<brnn_port> inputs;
  std::vector<brnn_port> outputs;
};

struct brnn_result {
  // The tensors must be independent of any workspace.
  explicit brnn_result(std::vector<brnn::Tensor> outputs);

  std::vector<brnn::Tensor> tensors;
  std::vector<brnn_tensor> views;
};

namespace brnn::api {

// Turns what `action` throws into a status and this thread's last error.
brnn_status guarded(FunctionRef<void()> action) noexcept;

template <class T>
T& required(T* pointer, const char* name) {
  if (!pointer) fail_input("'", name, "' is NULL");
  return *pointer;
}

// C lets an enum hold any int, which C++ must not read as the enum.
template <class Enum>
int enum_value(const Enum& field) {
  return std::bit_cast<int>(field);
}

// Borrows a caller's array, having checked the description. `name` is the input's, for messages.
Tensor borrow(const brnn_tensor& tensor, std::string_view name);
brnn_tensor describe(const Tensor& tensor);
// Empty for BRNN_AS_STORED.
std::optional<Precision> read_precision(const brnn_precision& precision);

}  // namespace brnn::api
