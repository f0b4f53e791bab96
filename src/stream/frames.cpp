#include "stream/frames.h"

#include <cstring>
#include <utility>

namespace brnn::stream {
namespace {

Tensor allocate(Workspace& workspace, DType dtype, const Shape& shape) {
  return {dtype, shape, workspace.take(shape.checked_count() * size_of(dtype))};
}

}  // namespace

Tensor duplicate(Workspace& workspace, const Tensor& tensor) {
  Tensor copy = allocate(workspace, tensor.dtype(), tensor.shape());
  std::copy_n(tensor.bytes(), tensor.byte_count(), copy.bytes());
  return copy;
}

Tensor filled_with_zeros(Tensor tensor) {
  std::fill_n(tensor.bytes(), tensor.byte_count(), std::byte{0});
  return tensor;
}

bool has_same_values(const Tensor& a, const Tensor& b) {
  return a.dtype() == b.dtype() && a.shape() == b.shape() &&
         std::equal(a.bytes(), a.bytes() + a.byte_count(), b.bytes());
}

void copy_block(const Tensor& from, int64_t from_place, Tensor& to, int64_t to_place, int axis, const Shape& extent) {
  if (extent.count() == 0) return;
  const auto bytes_after = [&](const Tensor& tensor, int place) {
    return tensor.shape().count(place + 1, extent.rank()) * size_of(from.dtype());
  };
  // From this axis on, the block is one run of bytes in both tensors.
  int last = extent.rank() - 1;
  while (last > 0 && extent[last] == from.size(last) && extent[last] == to.size(last)) --last;
  const auto run = static_cast<size_t>(extent[last] * bytes_after(from, last));
  const auto copy = [&](const auto& self, int place, const std::byte* source, std::byte* target) -> void {
    if (place == last) {
      std::memcpy(target, source, run);
      return;
    }
    const int64_t source_step = bytes_after(from, place);
    const int64_t target_step = bytes_after(to, place);
    for (int64_t index = 0; index < extent[place]; ++index) {
      self(self, place + 1, source + index * source_step, target + index * target_step);
    }
  };
  copy(copy, 0, from.bytes() + from_place * bytes_after(from, axis), to.bytes() + to_place * bytes_after(to, axis));
}

void FrameBuffer::adopt(Tensor tensor, int axis, int64_t first) {
  if (axis >= tensor.rank()) fail_model("a stream's value of shape ", tensor.shape(), " has no axis ", axis);
  range_ = {first, first + tensor.size(axis)};
  storage_ = std::move(tensor);
  axis_ = axis;
  origin_ = first;
}

void FrameBuffer::append(Workspace& workspace, const Tensor& tensor, int axis, int64_t first, int64_t count) {
  if (axis >= tensor.rank() || first < 0 || first + count > tensor.size(axis)) {
    fail_model("a stream's value of shape ", tensor.shape(), " lacks frames ", first, " to ", first + count);
  }
  const bool is_alike = storage_.rank() == tensor.rank() && storage_.dtype() == tensor.dtype() && axis == axis_ &&
                        with_size(storage_.shape(), axis, 0) == with_size(tensor.shape(), axis, 0);
  const int64_t held = range_.size();
  if (!is_alike && held > 0) fail_model("a stream's frames changed shape: ", storage_.shape(), ", ", tensor.shape());
  if (!is_alike || range_.end + count > origin_ + storage_.size(axis)) {
    // Room for as many again as are moved keeps the cost of moving constant per frame.
    Tensor larger = allocate(workspace, tensor.dtype(), with_size(tensor.shape(), axis, 2 * held + count));
    if (held > 0) copy_block(storage_, range_.begin - origin_, larger, 0, axis, with_size(tensor.shape(), axis, held));
    storage_ = std::move(larger);
    axis_ = axis;
    origin_ = range_.begin;
  }
  copy_block(tensor, first, storage_, range_.end - origin_, axis, with_size(tensor.shape(), axis, count));
  range_.end += count;
}

Tensor FrameBuffer::read(Context& context, const Range& wanted, const Range& present) const {
  const Range taken = wanted.within(present);
  if (storage_.rank() == 0 || (taken.size() > 0 && taken.within(range_) != taken)) {
    fail_model("a stream needs frames ", taken.begin, " to ", taken.end, " of a value that has ", range_.begin, " to ",
               range_.end);
  }
  const Shape shape = with_size(storage_.shape(), axis_, wanted.size());
  const bool is_all_there = taken.size() > 0 && taken == wanted;
  if (is_all_there && (shape.count(0, axis_) == 1 || shape == storage_.shape())) {
    return storage_.view(shape, (wanted.begin - origin_) * shape.count(axis_ + 1, shape.rank()));
  }
  Tensor frames = context.allocate(storage_.dtype(), shape);
  if (!is_all_there) frames = filled_with_zeros(std::move(frames));
  copy_block(storage_, taken.begin - origin_, frames, taken.begin - wanted.begin, axis_,
             with_size(shape, axis_, taken.size()));
  return frames;
}

}  // namespace brnn::stream
