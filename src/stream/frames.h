// Runs of frames along one axis of a tensor.
#pragma once

#include <cstdint>

#include "base/context.h"
#include "stream/geometry.h"

namespace brnn::stream {

inline Shape with_size(Shape shape, int axis, int64_t size) {
  shape[axis] = size;
  return shape;
}

// A copy in this workspace's memory.
Tensor duplicate(Workspace& workspace, const Tensor& tensor);
Tensor filled_with_zeros(Tensor tensor);
bool has_same_values(const Tensor& a, const Tensor& b);

// Copies a block of this extent. It starts at the given places on `axis` and at 0 on the others, and must lie within
// both tensors.
void copy_block(const Tensor& from, int64_t from_place, Tensor& to, int64_t to_place, int axis, const Shape& extent);

// The frames of one value that are still needed. A copy shares the memory and is a snapshot: appending writes only
// past the frames that are there, so the original can be returned to.
class FrameBuffer {
 public:
  const Range& range() const { return range_; }

  // Holds the frames of `tensor`, numbered from `first`, with no copy.
  void adopt(Tensor tensor, int axis, int64_t first);
  // Copies `count` frames, from frame `first` of the tensor on.
  void append(Workspace& workspace, const Tensor& tensor, int axis, int64_t first, int64_t count);
  void drop_before(int64_t frame) { range_.begin = std::clamp(frame, range_.begin, range_.end); }

  // Zeros stand for frames of `wanted` outside `present`. The result may share the buffer's memory.
  Tensor read(Context& context, const Range& wanted, const Range& present) const;
  Tensor read(Context& context, const Range& wanted) const { return read(context, wanted, wanted); }

 private:
  Tensor storage_;
  int axis_ = 0;
  int64_t origin_ = 0;  // the number of the storage's first frame
  Range range_{0, 0};
};

}  // namespace brnn::stream
