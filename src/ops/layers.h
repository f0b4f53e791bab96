#pragma once

#include <span>

#include "ops/op.h"

namespace brnn {

// The operators of ops/layers/, which have weights or windows.
std::span<const OpEntry> layer_ops();

}  // namespace brnn
