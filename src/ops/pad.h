#pragma once

#include "ops/op.h"

namespace brnn {

std::unique_ptr<const Op> make_pad(NodeSpec& spec);

}  // namespace brnn
