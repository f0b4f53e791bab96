#pragma once

#include <array>
#include <atomic>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/context.h"
#include "graph/constants.h"
#include "graph/graph.h"
#include "graph/model_file.h"

namespace brnn {

struct Port {
  std::string name;
  DType dtype;
  std::optional<Shape> shape;  // -1 for a size that may vary
};

struct LoadOptions {
  int threads = 0;  // 0 picks
  std::optional<Precision> precision;
  int max_graph_depth = 0;  // 0 for the default
  CallSettings settings;
};

// A loaded model. Nothing that a call can see changes after loading.
class Model {
 public:
  // `load_more` builds further graphs from the program while the file is open. They must not outlive the model.
  Model(const ModelFile& file, const LoadOptions& options,
        FunctionRef<void(const Model& model, const Fields& program, Constants& constants)> load_more);
  Model(const Model&) = delete;
  Model& operator=(const Model&) = delete;
  ~Model();

  const std::vector<Port>& inputs() const { return inputs_; }
  const std::vector<Port>& outputs() const { return outputs_; }
  const std::string& program() const { return program_; }
  const Graph& graph() const { return *graph_; }
  Precision precision() const { return precision_; }

  // For making a Context.
  ThreadPool& pool() const { return pool_; }
  const CallSettings& settings() const { return settings_; }

  // Refuses a tensor that is not as input `index` is declared. Axes whose bit is set in `free_axes` may have any size.
  void check_input(size_t index, const Tensor& tensor, uint32_t free_axes = 0) const;
  void check_input_count(size_t count) const;

  // Lends a workspace for one call.
  class Lease {
   public:
    explicit Lease(const Model& model);
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease();
    Workspace& workspace() const { return *workspace_; }

   private:
    const Model& model_;
    std::unique_ptr<Workspace> workspace_;
  };

  // Each result has memory of its own.
  std::vector<Tensor> run(std::span<Tensor> inputs, std::span<NodeCost> costs = {}) const;

 private:
  std::string program_;
  std::vector<Port> inputs_;
  std::vector<Port> outputs_;
  Precision precision_;
  CallSettings settings_;
  Constants constants_;
  std::unique_ptr<const Graph> graph_;
  mutable ThreadPool pool_;
  // Without a lock, which fork() could leave held.
  mutable std::array<std::atomic<Workspace*>, 16> idle_workspaces_{};
};

// Gives a tensor memory that is its alone and outlives its workspace, by a copy only if need be.
void make_independent(Tensor& tensor);

}  // namespace brnn
