#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "base/function_ref.h"
#include "base/stored_tensor.h"
#include "graph/model_file.h"

namespace brnn {

// The file's tensors in the forms that graphs use, each made once and shared by all the graphs of a model.
class Constants {
 public:
  Constants(const ModelFile& file, std::optional<Precision> precision, int max_graph_depth)
      : file_(&file), precision_(precision), max_graph_depth_(max_graph_depth), arena_(file.size()) {}

  // Null if the file has no such tensor.
  const StoredTensor* stored(const std::string& name) const { return file_->find(name); }
  // A borrowed view, valid as long as this object, that any thread may copy.
  const Tensor& tensor(const std::string& name);
  std::shared_ptr<const void> derived(const std::string& name, std::string_view form,
                                      FunctionRef<std::shared_ptr<const void>()> make);

  const Precision* precision() const { return precision_ ? &*precision_ : nullptr; }
  int max_graph_depth() const { return max_graph_depth_; }
  Arena& arena() { return arena_; }

  // Loading is over: only the views remain usable.
  void close_file() { file_ = nullptr; }

 private:
  struct Copy {
    Tensor owner;
    Tensor view;
  };

  const ModelFile* file_;
  std::optional<Precision> precision_;
  int max_graph_depth_;
  Arena arena_;
  std::map<std::string, Copy> copies_;
  std::map<std::pair<std::string, std::string>, std::shared_ptr<const void>> derived_;
};

}  // namespace brnn
