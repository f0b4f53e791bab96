#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include "base/error.h"
#include "base/memory.h"
#include "base/shape.h"

namespace brnn {

enum class DType : uint8_t { float32, int64, boolean };

// A bool is a byte, and any non-zero byte is true.
using Bool = uint8_t;

template <class T>
constexpr DType kDTypeOf = std::is_same_v<T, float>     ? DType::float32
                           : std::is_same_v<T, int64_t> ? DType::int64
                                                        : DType::boolean;

constexpr int64_t size_of(DType dtype) { return dtype == DType::float32 ? 4 : dtype == DType::int64 ? 8 : 1; }

inline std::string to_text(DType dtype) {
  return dtype == DType::float32 ? "float32" : dtype == DType::int64 ? "int64" : "bool";
}

// A dense, row-major array. Copies share the memory, which is either a counted Buffer or borrowed (a constant, or a
// caller's input). The count is not atomic: only the thread that runs the graph copies or drops tensors.
class Tensor {
 public:
  Tensor() = default;
  Tensor(DType dtype, const Shape& shape, Buffer buffer)
      : data_(buffer.data()), buffer_(std::move(buffer)), shape_(shape), dtype_(dtype) {}

  static Tensor borrow(DType dtype, const Shape& shape, const void* data) {
    Tensor tensor(dtype, shape, {});
    tensor.data_ = static_cast<std::byte*>(const_cast<void*>(data));
    return tensor;
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  int rank() const { return shape_.rank(); }
  int64_t size(int axis) const { return shape_[axis]; }
  int64_t count() const { return shape_.count(); }
  int64_t byte_count() const { return count() * size_of(dtype_); }

  const std::byte* bytes() const { return data_; }
  std::byte* bytes() { return data_; }

  // These refuse a tensor of another type.
  template <class T>
  const T* data() const {
    if (dtype_ != kDTypeOf<T>) fail_input("expected ", kDTypeOf<T>, " values, got ", dtype_);
    return reinterpret_cast<const T*>(data_);
  }
  template <class T>
  T* data() {
    return const_cast<T*>(std::as_const(*this).template data<T>());
  }
  template <class T>
  std::span<const T> values() const {
    return {data<T>(), static_cast<size_t>(count())};
  }
  template <class T>
  T scalar() const {
    if (count() != 1) fail_input("expected one value, got shape ", shape_);
    return *data<T>();
  }

  // The elements from `first` on, under another shape, which the caller has checked to fit.
  Tensor view(const Shape& shape, int64_t first = 0) const {
    Tensor part = *this;
    part.shape_ = shape;
    part.data_ += first * size_of(dtype_);
    return part;
  }

  const Buffer& buffer() const { return buffer_; }
  // Lets go of the memory.
  void release() {
    buffer_ = {};
    data_ = nullptr;
  }

 private:
  std::byte* data_ = nullptr;
  Buffer buffer_;
  Shape shape_;
  DType dtype_ = DType::float32;
};

}  // namespace brnn
