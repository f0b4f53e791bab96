#include "base/stored_tensor.h"

#include <algorithm>
#include <cstring>

namespace brnn {
namespace {

template <class T>
T read_unaligned(const std::byte* values, int64_t index) {
  T value;
  std::memcpy(&value, values + index * static_cast<int64_t>(sizeof(T)), sizeof(T));
  return value;
}

template <class T>
void dequantise(const std::byte* values, int64_t count, float scale, float* out) {
  for (int64_t index = 0; index < count; ++index)
    out[index] = static_cast<float>(read_unaligned<T>(values, index)) * scale;
}

}  // namespace

float StoredTensor::row_scale(int64_t row) const { return read_unaligned<float>(scales, row); }

void StoredTensor::read_row(int64_t row, float* out) const {
  if (precision == Precision::fp32) {
    std::copy_n(row_values(row), row_size() * size_of(precision), reinterpret_cast<std::byte*>(out));
  } else if (precision == Precision::int16) {
    dequantise<int16_t>(row_values(row), row_size(), row_scale(row), out);
  } else {
    dequantise<int8_t>(row_values(row), row_size(), row_scale(row), out);
  }
}

Tensor StoredTensor::read() const {
  const int64_t count = shape.count();
  Tensor tensor(dtype, shape, Buffer(count * size_of(dtype)));
  if (precision == Precision::fp32) {
    std::copy_n(values, tensor.byte_count(), tensor.bytes());
  } else {
    for (int64_t row = 0; row * row_size() < count; ++row) read_row(row, tensor.data<float>() + row * row_size());
  }
  return tensor;
}

}  // namespace brnn
