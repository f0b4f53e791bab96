#include "graph/model.h"

#include <algorithm>

namespace brnn {
namespace {

constexpr int kDefaultMaxGraphDepth = 32;
// Two directions keep two cores busy; the other layers seldom gain from more than four.
constexpr int kMostDefaultThreads = 4;
// What an idle workspace may keep for the next call. The first, which a single caller always gets, keeps more.
constexpr int64_t kFirstIdleBytes = int64_t{40} << 20;
constexpr int64_t kOtherIdleBytes = int64_t{8} << 20;

std::vector<Port> read_ports(const Fields& program, std::string_view key) {
  std::vector<Port> ports;
  for (const Fields& port : program.children(key)) {
    const std::string& declared = port.string("dtype");
    const bool is_integer = declared.starts_with("int") || declared.starts_with("uint");
    const DType dtype = declared == "bool" ? DType::boolean : is_integer ? DType::int64 : DType::float32;
    ports.push_back(
        {port.string("name"), dtype, port.has("shape") ? std::optional(Shape(port.sizes("shape"))) : std::nullopt});
  }
  return ports;
}

std::string declared_text(const Shape& shape, uint32_t free_axes) {
  std::string sizes;
  for (int axis = 0; axis < shape.rank(); ++axis) {
    sizes += text(axis > 0 ? ", " : "", shape[axis] < 0 || (free_axes >> axis & 1) ? "any" : to_text(shape[axis]));
  }
  return text("[", sizes, "]");
}

}  // namespace

Model::Model(const ModelFile& file, const LoadOptions& options,
             FunctionRef<void(const Model&, const Fields&, Constants&)> load_more)
    : program_(file.program()),
      settings_(options.settings),
      constants_(file, options.precision,
                 options.max_graph_depth > 0 ? options.max_graph_depth : kDefaultMaxGraphDepth),
      pool_(options.threads > 0 ? options.threads : std::min(platform::usable_cpus(), kMostDefaultThreads)) {
  const platform::FloatMode mode;
  const Fields program = Fields::parse(program_);
  inputs_ = read_ports(program, "inputs");
  outputs_ = read_ports(program, "outputs");
  precision_ = options.precision.value_or(program.choice<Precision>(
      "precision", {{"fp32", Precision::fp32}, {"int16", Precision::int16}, {"int8", Precision::int8}}));
  graph_ = std::make_unique<const Graph>(program.child("graph"), constants_);
  if (graph_->input_count() != inputs_.size() || graph_->output_count() != outputs_.size()) {
    fail_model("its graph does not have the inputs and outputs that it declares");
  }
  load_more(*this, program, constants_);
  constants_.close_file();
}

Model::~Model() {
  for (const std::atomic<Workspace*>& workspace : idle_workspaces_) delete workspace.load();
}

void Model::check_input_count(size_t count) const {
  if (count == inputs_.size()) return;
  std::string names;
  for (const Port& port : inputs_) names += text(names.empty() ? "'" : ", '", port.name, "'");
  fail_input("expected ", inputs_.size(), inputs_.size() == 1 ? " input (" : " inputs (", names, "), got ", count);
}

void Model::check_input(size_t index, const Tensor& tensor, uint32_t free_axes) const {
  const Port& port = inputs_[index];
  if (tensor.dtype() != port.dtype)
    fail_input("input '", port.name, "': expected ", port.dtype, ", got ", tensor.dtype());
  if (!port.shape) return;
  const Shape& declared = *port.shape;
  bool fits = declared.rank() == tensor.rank();
  for (int axis = 0; fits && axis < declared.rank(); ++axis) {
    fits = declared[axis] < 0 || declared[axis] == tensor.size(axis) || (free_axes >> axis & 1);
  }
  if (!fits)
    fail_input("input '", port.name, "': expected shape ", declared_text(declared, free_axes), ", got ",
               tensor.shape());
}

Model::Lease::Lease(const Model& model) : model_(model) {
  for (std::atomic<Workspace*>& idle : model.idle_workspaces_) {
    workspace_.reset(idle.exchange(nullptr));
    if (workspace_) return;
  }
  workspace_ = std::make_unique<Workspace>();
}

Model::Lease::~Lease() {
  int64_t kept = kFirstIdleBytes;
  for (std::atomic<Workspace*>& idle : model_.idle_workspaces_) {
    workspace_->trim(std::exchange(kept, kOtherIdleBytes));
    Workspace* vacant = nullptr;
    if (!idle.compare_exchange_strong(vacant, workspace_.get())) continue;
    std::ignore = workspace_.release();
    return;
  }
}

std::vector<Tensor> Model::run(std::span<Tensor> inputs, std::span<NodeCost> costs) const {
  check_input_count(inputs.size());
  int64_t input_bytes = 0;
  for (size_t index = 0; index < inputs.size(); ++index) {
    check_input(index, inputs[index]);
    input_bytes += inputs[index].byte_count();
  }
  const Lease lease(*this);
  Context context(lease.workspace(), pool_, settings_, input_bytes);
  std::vector<Tensor> outputs(outputs_.size());
  graph_->execute(context, inputs, outputs, costs);
  for (Tensor& output : outputs) make_independent(output);
  return outputs;
}

void make_independent(Tensor& tensor) {
  // Copying a small tensor is quicker than replacing the workspace's buffer, which is warm in the cache.
  constexpr int64_t kLeastDetachedBytes = 4096;
  const int64_t bytes = tensor.byte_count();
  const Buffer& buffer = tensor.buffer();
  if (bytes >= kLeastDetachedBytes && buffer.is_sole_handle() && buffer.capacity() <= 2 * bytes) return buffer.detach();
  Tensor copy(tensor.dtype(), tensor.shape(), Buffer(bytes));
  std::copy_n(tensor.bytes(), bytes, copy.bytes());
  tensor = std::move(copy);
}

}  // namespace brnn
