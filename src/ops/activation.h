#pragma once

#include "base/fields.h"
#include "kernels/pointwise.h"

namespace brnn {

// Reads `fn`, `alpha` and `beta`.
Activation read_activation(const Fields& activation);

// The attribute `activation`, or the identity if there is none.
Activation optional_activation(const Fields& attrs);

// Roughly, for deciding on threads.
double cycles_per_element(const Activation& activation);

}  // namespace brnn
