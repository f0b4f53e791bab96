#pragma once

#include "ops/op.h"

namespace brnn {

std::unique_ptr<const Op> make_conv(NodeSpec& spec);
std::unique_ptr<const Op> make_conv_transpose(NodeSpec& spec);
std::unique_ptr<const Op> make_dense(NodeSpec& spec);
std::unique_ptr<const Op> make_matmul(NodeSpec& spec);
std::unique_ptr<const Op> make_pool(NodeSpec& spec);
std::unique_ptr<const Op> make_recurrent(NodeSpec& spec);

}  // namespace brnn
