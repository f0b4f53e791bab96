// What convolution and its transpose both ask of their weights.
#pragma once

#include <limits>

#include "base/stored_tensor.h"
#include "ops/layers/window.h"

namespace brnn {

struct FilterShape {
  int64_t groups;
  int64_t group_inputs;
  int64_t group_outputs;

  static int64_t read_groups(const Fields& attrs) {
    return attrs.has("groups") ? attrs.integer_in("groups", 1, std::numeric_limits<int32_t>::max()) : 1;
  }

  static FilterShape of(const StoredTensor& weights, int64_t groups, int64_t taps) {
    if (weights.shape.rank() != 2 || weights.shape[0] % groups != 0 || weights.shape[1] % taps != 0) {
      fail_input("weights of shape ", weights.shape, " do not fit ", groups, " groups and ", taps, " taps");
    }
    return {groups, weights.shape[1] / taps, weights.shape[0] / groups};
  }

  int64_t inputs() const { return groups * group_inputs; }
  int64_t outputs() const { return groups * group_outputs; }

  void check(const Sliding& sliding) const {
    if (sliding.channels != inputs()) fail_operand(0, "expected ", inputs(), " channels, got ", sliding.channels);
  }
};

}  // namespace brnn
