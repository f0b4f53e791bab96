#include "ops/families.h"
#include "ops/layers.h"
#include "ops/op.h"

namespace brnn {

const OpEntry& find_op(std::string_view name) {
  for (const auto family : {layer_ops(), elementwise_ops(), reducing_ops(), ordering_ops(), shaping_ops(), layout_ops(),
                            indexing_ops(), control_ops()}) {
    for (const OpEntry& entry : family) {
      if (entry.name == name) return entry;
    }
  }
  fail_model("this runtime has no operator '", name, "'");
}

}  // namespace brnn
