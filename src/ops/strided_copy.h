// The one copy behind slicing, transposing, expanding, tiling, joining and padding.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstring>

#include "base/context.h"
#include "ops/walk.h"

namespace brnn {

// Strides are {source, destination}, in elements.
using CopyWalk = Walk<2>;

// The elements written must not be among those read.
void strided_copy(Context& context, const Tensor& source, int64_t source_start, Tensor& destination,
                  int64_t destination_start, CopyWalk walk);

// Over a box of this shape.
CopyWalk copy_walk(const Shape& box, const Shape& source_strides, const Shape& destination_strides);

// The dense tensor that a walk reads from x. It shares x's memory if the elements lie there in order.
Tensor strided_read(Context& context, const Tensor& x, int64_t start, const Shape& shape, const CopyWalk& walk);

template <size_t Piece>
void copy_in_pieces(std::byte* to, const std::byte* from, int64_t bytes) {
  const int64_t last = bytes - static_cast<int64_t>(Piece);
  for (int64_t done = 0; done < last; done += Piece) std::memcpy(to + done, from + done, Piece);
  std::memcpy(to + last, from + last, Piece);
}

// As memcpy, but with no call for a short run.
inline void copy_bytes(std::byte* to, const std::byte* from, int64_t bytes) {
  if (bytes == sizeof(float)) {
    std::memcpy(to, from, sizeof(float));
  } else if (bytes > 128) {
    std::memcpy(to, from, static_cast<size_t>(bytes));
  } else if (bytes >= 16) {
    copy_in_pieces<16>(to, from, bytes);
  } else if (bytes >= 4) {
    copy_in_pieces<4>(to, from, bytes);
  } else if (bytes > 0) {
    copy_in_pieces<1>(to, from, bytes);
  }
}

}  // namespace brnn
