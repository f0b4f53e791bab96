#include "graph/constants.h"

namespace brnn {

const Tensor& Constants::tensor(const std::string& name) {
  if (const auto found = copies_.find(name); found != copies_.end()) return found->second.view;
  const StoredTensor* source = stored(name);
  if (!source) fail_model("'", name, "' is used but never defined");
  Tensor owner = source->read();
  Tensor view = Tensor::borrow(owner.dtype(), owner.shape(), owner.bytes());
  return copies_.emplace(name, Copy{std::move(owner), std::move(view)}).first->second.view;
}

std::shared_ptr<const void> Constants::derived(const std::string& name, std::string_view form,
                                               FunctionRef<std::shared_ptr<const void>()> make) {
  std::shared_ptr<const void>& entry = derived_[{name, std::string(form)}];
  if (!entry) entry = make();
  return entry;
}

}  // namespace brnn
