// A stream's sequence as bytes.
#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "stream/sequence.h"

namespace brnn::stream {

std::vector<std::byte> write_snapshot(const Model& model, const Plan& plan, const Window& window,
                                      const Sequence& sequence);

// Refuses bytes that are damaged, or were written for another model, precision or window.
Sequence read_snapshot(const Model& model, const Plan& plan, const Window& window, std::span<const std::byte> bytes);

}  // namespace brnn::stream
