#include "api/handles.h"

#include <algorithm>
#include <cstdio>
#include <new>

namespace brnn::api {
namespace {

static_assert(BRNN_MAX_RANK == kMaxRank);
static_assert(BRNN_FLOAT32 == int{static_cast<uint8_t>(DType::float32)} &&
              BRNN_INT64 == int{static_cast<uint8_t>(DType::int64)} &&
              BRNN_BOOL == int{static_cast<uint8_t>(DType::boolean)});

// Of a fixed size, so that running out of memory can be reported too.
thread_local char last_error[2048] = "";

brnn_status report(brnn_status status, const char* message) {
  std::snprintf(last_error, sizeof last_error, "%s", message);
  return status;
}

}  // namespace

brnn_status guarded(FunctionRef<void()> action) noexcept {
  try {
    action();
    return BRNN_OK;
  } catch (const Error& error) {
    constexpr brnn_status kByFault[] = {BRNN_MODEL_ERROR, BRNN_INPUT_ERROR, BRNN_OUT_OF_MEMORY, BRNN_INTERRUPTED};
    return report(kByFault[static_cast<size_t>(error.fault())], error.what());
  } catch (const std::bad_alloc&) {
    return report(BRNN_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception& error) {
    return report(BRNN_INTERNAL_ERROR, error.what());
  }
}

Tensor borrow(const brnn_tensor& tensor, std::string_view name) {
  try {
    const int type = enum_value(tensor.dtype);
    if (type < BRNN_FLOAT32 || type > BRNN_BOOL) fail_input("its dtype is ", type, ", which is no brnn_dtype");
    if (tensor.rank < 0 || tensor.rank > kMaxRank)
      fail_input("its rank is ", tensor.rank, ", expected 0 to ", kMaxRank);
    const auto dtype = static_cast<DType>(type);
    const Shape shape(std::span(tensor.shape, static_cast<size_t>(tensor.rank)));
    static constexpr int64_t kNothing = 0;
    if (shape.checked_count() == 0) return Tensor::borrow(dtype, shape, &kNothing);
    if (!tensor.data) fail_input("its data is NULL");
    if ((reinterpret_cast<uintptr_t>(tensor.data) & static_cast<uintptr_t>(size_of(dtype) - 1)) != 0) {
      fail_input("its data is not aligned for ", dtype);
    }
    return Tensor::borrow(dtype, shape, tensor.data);
  } catch (const Error& error) {
    fail_input("input '", name, "': ", error.what());
  }
}

brnn_tensor describe(const Tensor& tensor) {
  brnn_tensor view{tensor.bytes(), static_cast<brnn_dtype>(tensor.dtype()), tensor.rank(), {}};
  std::ranges::copy(tensor.shape(), view.shape);
  return view;
}

std::optional<Precision> read_precision(const brnn_precision& precision) {
  const int value = enum_value(precision);
  if (value < BRNN_AS_STORED || value > BRNN_INT8)
    fail_input("the precision is ", value, ", which is no brnn_precision");
  return value == BRNN_AS_STORED ? std::nullopt : std::optional(static_cast<Precision>(value - BRNN_FP32));
}

}  // namespace brnn::api

brnn_result::brnn_result(std::vector<brnn::Tensor> outputs) : tensors(std::move(outputs)) {
  views.reserve(tensors.size());
  for (const brnn::Tensor& tensor : tensors) views.push_back(brnn::api::describe(tensor));
}

const char* brnn_last_error() { return brnn::api::last_error; }
