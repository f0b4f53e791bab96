#include "target.h"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <random>
#include <string>
#include <vector>

#include "brnn_rt.h"

namespace brnn::test {
namespace {

// Small, so that each file takes little time.
constexpr int64_t kMaxInputElements = 1 << 14;
constexpr int64_t kMaxTensorBytes = 1 << 20;
constexpr int64_t kMaxLoopTrips = 100;

class Chooser {
 public:
  explicit Chooser(uint32_t choices) : random_(choices) {}
  int64_t below(int64_t count) { return static_cast<int64_t>(random_()) % count; }
  template <class T>
  T among(std::initializer_list<T> options) {
    return options.begin()[below(std::ssize(options))];
  }

 private:
  std::minstd_rand random_;
};

bool succeeded(brnn_status status) {
  if (status == BRNN_INTERNAL_ERROR) {
    std::fputs(brnn_last_error(), stderr);
    std::abort();
  }
  return status == BRNN_OK;
}

int64_t element_size(brnn_dtype dtype) { return dtype == BRNN_FLOAT32 ? 4 : dtype == BRNN_INT64 ? 8 : 1; }

// Reads an output, for the sanitizers to see.
void consume(const brnn_tensor* tensor) {
  if (!tensor) return;
  int64_t bytes = element_size(tensor->dtype);
  for (int axis = 0; axis < tensor->rank; ++axis) bytes *= tensor->shape[axis];
  const auto* first = static_cast<const char*>(tensor->data);
  [[maybe_unused]] const volatile auto zeros = std::count(first, first + bytes, 0);
}

void consume_and_free(brnn_result* result) {
  for (size_t index = 0; index < brnn_result_count(result); ++index) consume(brnn_result_output(result, index));
  brnn_result_free(result);
}

// Some sets of inputs, as the model declares them. Free axes mostly agree within a set, as real ones do.
class Inputs {
 public:
  Inputs(const brnn_model* model, Chooser& chooser, size_t sets)
      : count(brnn_model_input_count(model)), chooser_(chooser), is_hostile_(chooser.below(8) == 0) {
    for (size_t set = 0; set < sets; ++set) {
      const int64_t steps = chooser.among({1, 2, 5, 9, 20, 40, 0});
      const int64_t rows = chooser.among({1, 1, 1, 1, 1, 2, 3, 0});
      for (size_t index = 0; index < count; ++index) add(*brnn_model_input(model, index), steps, rows);
    }
  }

  size_t count;  // in each set
  std::vector<brnn_tensor> tensors;

 private:
  void add(const brnn_port& port, int64_t steps, int64_t rows) {
    brnn_tensor tensor{nullptr, port.dtype, port.rank < 0 ? static_cast<int32_t>(chooser_.below(4)) : port.rank, {}};
    const bool may_have_rows = std::count(port.shape, port.shape + tensor.rank, -1) > 1 || port.rank == 1;
    for (int axis = 0; axis < tensor.rank; ++axis) {
      const int64_t usual = axis == 0 && may_have_rows ? rows : steps;
      const bool is_free = port.rank < 0 || port.shape[axis] < 0;
      tensor.shape[axis] = !is_free ? port.shape[axis] : chooser_.below(16) == 0 ? chooser_.below(12) : usual;
    }
    fill(tensor);
    tensors.push_back(tensor);
  }

  // One that is too large is left with no data, to be refused.
  void fill(brnn_tensor& tensor) {
    double size = 1;
    for (int axis = 0; axis < tensor.rank; ++axis) size *= static_cast<double>(tensor.shape[axis]);
    if (size > kMaxInputElements) return;
    const auto step = static_cast<size_t>(element_size(tensor.dtype));
    std::vector<char>& bytes = memory_.emplace_back(static_cast<size_t>(size) * step);
    for (size_t offset = 0; offset < bytes.size(); offset += step) {
      const bool is_awkward = is_hostile_ && chooser_.below(4) == 0;
      const float real = is_awkward ? chooser_.among({NAN, INFINITY, -FLT_MAX, 1e-40F})
                                    : static_cast<float>(chooser_.below(9) - 4) / 2;
      const int64_t whole = is_awkward ? chooser_.among<int64_t>({-1, 255, INT64_MAX, INT64_MIN}) : chooser_.below(3);
      std::memcpy(&bytes[offset], tensor.dtype == BRNN_FLOAT32 ? static_cast<const void*>(&real) : &whole, step);
    }
    tensor.data = bytes.data();
  }

  Chooser& chooser_;
  bool is_hostile_;
  std::vector<std::vector<char>> memory_;
};

void run(const brnn_model* model, Chooser& chooser) {
  const Inputs inputs(model, chooser, 3);
  brnn_result* result = nullptr;
  if (succeeded(brnn_run(model, inputs.tensors.data(), inputs.count, &result))) consume_and_free(result);
  if (succeeded(brnn_run_many(model, inputs.tensors.data(), inputs.count, 3, &result))) consume_and_free(result);
}

// Moves one stream's state to another, maybe with a byte changed.
brnn_status copy_state(brnn_stream* from, brnn_stream* to, Chooser& chooser) {
  const void* bytes = nullptr;
  size_t size = 0;
  if (const brnn_status status = brnn_stream_save(from, &bytes, &size); status != BRNN_OK) return status;
  std::string state(static_cast<const char*>(bytes), size);
  if (chooser.below(2) == 0) ++state[static_cast<size_t>(chooser.below(std::ssize(state)))];
  return brnn_stream_restore(to, state.data(), size);
}

brnn_status act(const brnn_model* model, brnn_stream* const* streams, Chooser& chooser) {
  const Inputs inputs(model, chooser, 2);
  switch (chooser.below(8)) {
    case 0:
      return brnn_stream_peek(streams[0]);
    case 1:
      return brnn_stream_flush(streams[0]);
    case 2:
      return copy_state(streams[0], streams[1], chooser);
    case 3:
    case 4:
      return brnn_stream_push_many(streams, 2, inputs.tensors.data(), inputs.count);
    default:
      return brnn_stream_push(streams[0], inputs.tensors.data(),
                              chooser.below(4) == 0 ? inputs.count / 2 : inputs.count);
  }
}

void stream(const brnn_model* model, Chooser& chooser) {
  const int64_t history = chooser.among({BRNN_CARRY_STATE, BRNN_CARRY_STATE, 0, 3});
  const brnn_window window{chooser.among({1, 2, 4, 7}), chooser.below(4), history,
                           history >= 0 && chooser.below(2) == 0};
  brnn_stream* streams[2] = {};
  if (succeeded(brnn_stream_create(model, &window, &streams[0])) &&
      succeeded(brnn_stream_create(model, &window, &streams[1]))) {
    for (int turn = 0; turn < 6; ++turn) {
      if (!succeeded(turn < 5 ? act(model, streams, chooser) : brnn_stream_flush(streams[1]))) continue;
      for (size_t index = 0; index < brnn_model_output_count(model); ++index) {
        consume(brnn_stream_output(streams[turn < 5 ? 0 : 1], index));
      }
    }
  }
  for (brnn_stream* each : streams) brnn_stream_free(each);
}

}  // namespace

uint32_t choices_of(std::string_view file) {
  uint32_t choices = 0;
  if (file.size() >= sizeof choices) std::memcpy(&choices, &file[file.size() - sizeof choices], sizeof choices);
  return choices;
}

void exercise(std::string_view file, uint32_t choices) {
  Chooser chooser(choices);
  brnn_options options{};
  options.threads = chooser.among({1, 1, 1, 2});
  options.precision = chooser.among({BRNN_AS_STORED, BRNN_FP32, BRNN_INT16, BRNN_INT8});
  options.max_tensor_bytes = kMaxTensorBytes;
  options.max_loop_trips = kMaxLoopTrips;
  // Long work is no fault as long as it can be stopped; work that cannot is reported as a timeout.
  options.should_stop = [](void*) { return 1; };
  brnn_model* model = nullptr;
  if (!succeeded(brnn_model_load_memory(file.data(), file.size(), "fuzzed", &options, &model))) return;
  run(model, chooser);
  stream(model, chooser);
  brnn_model_free(model);
}

}  // namespace brnn::test
