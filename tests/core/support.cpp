#include "support.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <fstream>
#include <iomanip>
#include <map>
#include <numeric>
#include <random>
#include <span>
#include <sstream>

#include "base/crc32.h"

namespace brnn::test {
namespace {

int64_t count_of(const Sizes& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies{});
}

void append_entry(std::string& list, const std::string& entry) { list += (list.empty() ? "" : ",") + entry; }

std::string json_string(std::string content) {
  std::ranges::replace(content, '\n', ' ');
  std::ostringstream quoted;
  quoted << std::quoted(content);
  return quoted.str();
}

template <class T>
std::string bytes_of(const std::vector<T>& values) {
  return {reinterpret_cast<const char*>(values.data()), reinterpret_cast<const char*>(values.data() + values.size())};
}

ModelText with_bilstm(ModelText model, int64_t features, int64_t units, const char* lengths) {
  model.nodes += text(R"({"op": "recurrent", "inputs": ["x", "w", "r", "bias", ")", lengths, R"("], "outputs": ["y"],
      "attrs": {"cell": "lstm", "direction": "bidirectional", "batch_first": true, "merge": "concat",
                "y_layout": "bt"}})");
  model.constants["w"] = Array::random({2, 4 * units, features}, 1 / std::sqrt(static_cast<float>(features)));
  model.constants["r"] = Array::random({2, 4 * units, units}, 1 / std::sqrt(static_cast<float>(units)));
  model.constants["bias"] = Array::random({2, 4 * units});
  return model;
}

}  // namespace

Floats random_floats(int64_t count, float scale) {
  // Each test has its own, so that its numbers do not depend on which tests ran before it.
  static std::map<const doctest::detail::TestCase*, std::minstd_rand> generators;
  std::minstd_rand& generator = generators[doctest::getContextOptions()->currentTest];
  Floats values(count);
  for (float& value : values) value = scale * (static_cast<float>(generator()) * 0x1p-30F - 1);
  return values;
}

double worst_error(const Floats& got, const std::vector<double>& want) {
  if (got.size() != want.size()) return INFINITY;
  double worst = 0;
  for (size_t index = 0; index < got.size(); ++index) {
    if (got[index] == static_cast<float>(want[index]) || (std::isnan(got[index]) && std::isnan(want[index]))) continue;
    const double error = std::abs(got[index] - want[index]) / std::max(1.0, std::abs(want[index]));
    if (std::isnan(error)) return INFINITY;
    worst = std::max(worst, error);
  }
  return worst;
}

double worst_error(const Floats& got, const Floats& want) {
  return worst_error(got, std::vector<double>(want.begin(), want.end()));
}

Array Array::random(const Sizes& shape, float scale) { return {shape, random_floats(count_of(shape), scale)}; }

Array Array::copy_of(const brnn_tensor& tensor) {
  const Sizes shape(tensor.shape, tensor.shape + tensor.rank);
  if (tensor.dtype == BRNN_INT64) {
    const auto* values = static_cast<const int64_t*>(tensor.data);
    return of_integers(shape, {values, values + count_of(shape)});
  }
  const auto* values = static_cast<const float*>(tensor.data);
  return {shape, {values, values + count_of(shape)}};
}

brnn_tensor Array::view() const {
  const void* data = dtype == BRNN_INT64 ? static_cast<const void*>(integers.data()) : floats.data();
  brnn_tensor tensor{data, dtype, static_cast<int32_t>(shape.size()), {}};
  std::ranges::copy(shape, tensor.shape);
  return tensor;
}

Floats Array::row(int64_t index) const {
  const int64_t size = std::ssize(floats) / shape[0];
  return {floats.begin() + index * size, floats.begin() + (index + 1) * size};
}

std::string ModelText::file() const {
  std::string ports;
  std::string names;
  for (const auto& [name, dtype] : inputs) {
    append_entry(ports, text(R"({"name": ")", name, R"(", "dtype": ")", dtype, "\"}"));
    append_entry(names, json_string(name));
  }
  const std::string program =
      text(R"({"precision": "fp32", "outputs": [{"name": "y", "dtype": "float32"}], "inputs": [)", ports,
           R"(], "graph": {"outputs": ["y"], "inputs": [)", names, R"(], "nodes": [)", nodes, "]}}");
  std::string header = text(R"({"__metadata__":{"format":"brnn","version":"1","program":)", json_string(program), "}");
  std::string data;
  const auto add = [&](const std::string& name, const char* dtype, const Sizes& shape, const std::string& bytes) {
    std::string sizes;
    for (const int64_t size : shape) append_entry(sizes, text(size));
    header += text(",\"", name, R"(":{"dtype":")", dtype, R"(","shape":[)", sizes, R"(],"data_offsets":[)", data.size(),
                   ",", data.size() + bytes.size(), "]}");
    data += bytes;
  };
  for (const auto& [name, array] : constants) {
    add(name, array.dtype == BRNN_INT64 ? "I64" : "F32", array.shape,
        bytes_of(array.floats) + bytes_of(array.integers));
  }
  add("__checksum__", "U8", {4}, "....");
  header += "}";
  return sealed(bytes_of(Sizes{std::ssize(header)}) + header + data);
}

ModelText bilstm(int64_t features, int64_t units) { return with_bilstm({{{"x", "float32"}}, ""}, features, units, ""); }

ModelText tagger() {
  const char* embedding = R"({"op": "gather", "inputs": ["table", "ids"], "outputs": ["x"], "attrs": {"axis": 0}},)";
  return with_bilstm({{{"ids", "int64"}, {"lengths", "int64"}}, embedding, {{"table", Array::random({100, 12})}}}, 12,
                     20, "lengths");
}

std::string sealed(std::string file) {
  const size_t size = file.size() - sizeof(uint32_t);
  const uint32_t checksum = crc32(std::as_bytes(std::span(file.data(), size)));
  std::memcpy(file.data() + size, &checksum, sizeof checksum);
  return file;
}

std::string read_bytes(const std::string& path) {
  std::ostringstream content;
  content << std::ifstream(path, std::ios::binary).rdbuf();
  return content.str();
}

std::string format_file(int version, brnn_precision precision) {
  const char* name = precision == BRNN_FP32 ? "fp32" : precision == BRNN_INT16 ? "int16" : "int8";
  return read_bytes(text(BRNN_TESTS "/formats/v", version, "_", name, ".brnn"));
}

Array format_example(int version, const char* name) {
  Array array{{1, 20, 16}, Floats(320)};
  read_bytes(text(BRNN_TESTS "/formats/v", version, "_", name, ".f32"))
      .copy(reinterpret_cast<char*>(array.floats.data()), 320 * sizeof(float));
  return array;
}

Outcome Outcome::of(brnn_status status, brnn_result* result) {
  Outcome outcome{status, status == BRNN_OK ? "" : brnn_last_error()};
  for (size_t index = 0; index < brnn_result_count(result); ++index) {
    outcome.outputs.push_back(Array::copy_of(*brnn_result_output(result, index)));
  }
  brnn_result_free(result);
  return outcome;
}

const Array& Outcome::y() const {
  if (status != BRNN_OK) throw std::runtime_error(message);
  return outputs.at(0);
}

void Outcome::check_failure(brnn_status expected, const std::vector<std::string>& words) const {
  CAPTURE(message);
  CHECK(status == expected);
  for (const std::string& word : words) CHECK_MESSAGE(message.find(word) != std::string::npos, word);
}

Outcome try_load(const std::string& file, const brnn_options& options) {
  brnn_model* model = nullptr;
  const brnn_status status = brnn_model_load_memory(file.data(), file.size(), "tried.brnn", &options, &model);
  brnn_model_free(model);
  return Outcome::of(status);
}

brnn_options with(brnn_precision precision, int threads) {
  brnn_options options{};
  options.precision = precision;
  options.threads = threads;
  return options;
}

Model::Model(const std::string& file, const brnn_options& options) {
  brnn_model* model = nullptr;
  if (brnn_model_load_memory(file.data(), file.size(), "test.brnn", &options, &model) != BRNN_OK) {
    throw std::runtime_error(brnn_last_error());
  }
  model_.reset(model);
}

Outcome Model::run(const std::vector<Array>& inputs) const {
  std::vector<brnn_tensor> views(inputs.size());
  std::ranges::transform(inputs, views.begin(), &Array::view);
  brnn_result* result = nullptr;
  const brnn_status status = brnn_run(get(), views.data(), views.size(), &result);
  return Outcome::of(status, result);
}

Stream::Stream(const Model& model, const brnn_window& window) {
  brnn_stream* stream = nullptr;
  if (brnn_stream_create(model.get(), &window, &stream) != BRNN_OK) throw std::runtime_error(brnn_last_error());
  stream_.reset(stream);
}

Outcome Stream::push(const Array& block) const {
  const brnn_tensor view = block.view();
  return outcome(brnn_stream_push(get(), &view, 1));
}

Outcome Stream::outcome(brnn_status status) const {
  Outcome result = Outcome::of(status);
  if (status == BRNN_OK) result.outputs.push_back(Array::copy_of(*brnn_stream_output(get(), 0)));
  return result;
}

bool holds_in_child(const std::function<bool()>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    [&]() noexcept { _exit(body() ? 0 : 1); }();
  }
  int status = -1;
  waitpid(child, &status, 0);
  return status == 0;
}

}  // namespace brnn::test
