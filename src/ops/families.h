// The tables of the operators that are not layers. docs/format.md describes each operator.
#pragma once

#include <span>

#include "ops/op.h"

namespace brnn {

std::span<const OpEntry> elementwise_ops();
std::span<const OpEntry> reducing_ops();
std::span<const OpEntry> ordering_ops();
std::span<const OpEntry> shaping_ops();
std::span<const OpEntry> layout_ops();
std::span<const OpEntry> indexing_ops();
std::span<const OpEntry> control_ops();

}  // namespace brnn
