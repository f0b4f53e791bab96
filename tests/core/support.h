// Arrays, small model files and a loaded model, for tests that go through the C interface.
#pragma once

#include <doctest/doctest.h>

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "brnn_rt.h"

namespace brnn::test {

using Sizes = std::vector<int64_t>;
using Floats = std::vector<float>;

inline constexpr brnn_precision kPrecisions[] = {BRNN_FP32, BRNN_INT16, BRNN_INT8};

// Seeded, and uniform in [-scale, scale].
Floats random_floats(int64_t count, float scale = 1);

// The largest |got - want| / max(1, |want|). Infinite unless the sizes, the NaNs and the infinities agree.
double worst_error(const Floats& got, const std::vector<double>& want);
double worst_error(const Floats& got, const Floats& want);

// Holds floats, or else integers.
struct Array {
  Sizes shape;
  Floats floats{};
  Sizes integers{};
  brnn_dtype dtype = BRNN_FLOAT32;

  static Array random(const Sizes& shape, float scale = 1);
  static Array of_integers(const Sizes& shape, const Sizes& values) { return {shape, {}, values, BRNN_INT64}; }
  static Array copy_of(const brnn_tensor& tensor);
  brnn_tensor view() const;
  // The floats under one index of the first axis.
  Floats row(int64_t index) const;
  bool operator==(const Array&) const = default;
};

// A model whose one output is "y". `nodes` is JSON, without the list's brackets.
struct ModelText {
  std::vector<std::pair<std::string, std::string>> inputs;  // names and types
  std::string nodes;
  std::map<std::string, Array> constants{};

  std::string file() const;
};

// A BiLSTM from "x", [B, T, features], to [B, T, 2 * units].
ModelText bilstm(int64_t features, int64_t units);
// An embedding of 100 rows and a BiLSTM, from "ids", [B, T], and "lengths".
ModelText tagger();

// Rewrites a file's checksum to fit the rest.
std::string sealed(std::string file);
std::string read_bytes(const std::string& path);
// The committed file of a format version, and its example: an input "x" or the right output "y".
std::string format_file(int version, brnn_precision precision);
Array format_example(int version, const char* name);

struct Outcome {
  brnn_status status;
  std::string message;
  std::vector<Array> outputs{};

  // Takes over the result of the call that gave this status.
  static Outcome of(brnn_status status, brnn_result* result = nullptr);
  const Array& y() const;
  void check_failure(brnn_status expected, const std::vector<std::string>& words) const;
};

Outcome try_load(const std::string& file, const brnn_options& options = {});
brnn_options with(brnn_precision precision, int threads = 1);

class Model {
 public:
  explicit Model(const std::string& file, const brnn_options& options = {});
  const brnn_model* get() const { return model_.get(); }
  Outcome run(const std::vector<Array>& inputs) const;
  void free() { model_.reset(); }

 private:
  std::unique_ptr<brnn_model, void (*)(brnn_model*)> model_{nullptr, brnn_model_free};
};

class Stream {
 public:
  Stream(const Model& model, const brnn_window& window);
  Outcome push(const Array& block) const;
  Outcome flush() const { return outcome(brnn_stream_flush(get())); }
  brnn_stream* get() const { return stream_.get(); }

 private:
  Outcome outcome(brnn_status status) const;

  std::unique_ptr<brnn_stream, void (*)(brnn_stream*)> stream_{nullptr, brnn_stream_free};
};

// Whether `body` returns true, within a minute, in a child of fork().
bool holds_in_child(const std::function<bool()>& body);

}  // namespace brnn::test
