#include "ops/strided_copy.h"

#include <algorithm>

#include "kernels/kernels.h"
#include "ops/operands.h"

namespace brnn {
namespace {

constexpr double kCyclesPerElement = 0.3;
constexpr double kCyclesPerScatteredElement = 1;
constexpr int64_t kTransposedTileSide = 64;

template <class T>
void copy_tile(const T* from, T* to, CopyWalk::Axis rows, CopyWalk::Axis columns) {
  const auto each_row = [&](const auto& copy_row) {
    for (int64_t row = 0; row < rows.size; ++row) copy_row(from + row * rows.strides[0], to + row * rows.strides[1]);
  };
  if (columns.strides == CopyWalk::Offsets{1, 1}) {
    return each_row([bytes = columns.size * int64_t{sizeof(T)}](const T* source, T* destination) {
      copy_bytes(reinterpret_cast<std::byte*>(destination), reinterpret_cast<const std::byte*>(source), bytes);
    });
  }
  if (columns.strides == CopyWalk::Offsets{0, 1}) {
    return each_row([&](const T* source, T* destination) { std::fill_n(destination, columns.size, *source); });
  }
  each_row([&](const T* source, T* destination) {
#pragma GCC unroll 4
    for (int64_t column = 0; column < columns.size; ++column) {
      destination[column * columns.strides[1]] = source[column * columns.strides[0]];
    }
  });
}

void transpose(Context& context, const float* from, float* to, const CopyWalk& walk) {
  const auto kernel = kernels().rows.transpose;
  const auto visit = [&](const CopyWalk::Tile& tile) {
    kernel(from + tile.start[0], tile.columns.strides[0], to + tile.start[1], tile.rows.strides[1], tile.rows.size,
           tile.columns.size);
  };
  // With few rows, the tiles grow wider to stay as large.
  const int64_t height = std::min(walk.rows().size, kTransposedTileSide);
  walk.run(context, kCyclesPerScatteredElement, visit, kTransposedTileSide * (kTransposedTileSide / height));
}

}  // namespace

void strided_copy(Context& context, const Tensor& source, int64_t source_start, Tensor& destination,
                  int64_t destination_start, CopyWalk walk) {
  if (walk.count() == 0) return;
  const auto [source_step, destination_step] = walk.columns().strides;
  const bool is_scattered = source_step != 0 && source_step != 1;
  if (is_scattered && destination_step == 1 && source.dtype() == DType::float32 && walk.take_rows_along(0)) {
    return transpose(context, source.data<float>() + source_start, destination.data<float>() + destination_start, walk);
  }
  with_type(source.dtype(), [&]<class T>() {
    const T* from = source.data<T>() + source_start;
    T* to = destination.data<T>() + destination_start;
    walk.run(context, is_scattered ? kCyclesPerScatteredElement : kCyclesPerElement, [&](const CopyWalk::Tile& tile) {
      copy_tile(from + tile.start[0], to + tile.start[1], tile.rows, tile.columns);
    });
  });
}

CopyWalk copy_walk(const Shape& box, const Shape& source_strides, const Shape& destination_strides) {
  CopyWalk walk;
  for (int axis = 0; axis < box.rank(); ++axis) walk.add(box[axis], {source_strides[axis], destination_strides[axis]});
  return walk;
}

Tensor strided_read(Context& context, const Tensor& x, int64_t start, const Shape& shape, const CopyWalk& walk) {
  if (walk.count() == 0) return x.view(shape);
  if (walk.rank() == 0 || (walk.rank() == 1 && walk.columns().strides[0] == 1)) return x.view(shape, start);
  Tensor y = context.allocate(x.dtype(), shape);
  strided_copy(context, x, start, y, 0, walk);
  return y;
}

}  // namespace brnn
