#include <algorithm>

#include "ops/layers/linear.h"
#include "ops/layers/makers.h"

namespace brnn {
namespace {

Shape batch_axes(const Shape& shape) { return Shape(std::span(shape.begin(), std::max(shape.rank() - 2, 0))); }

// Which of an operand's matrices goes into the result's matrix `index`.
int64_t source_matrix(int64_t index, const Shape& result, const Shape& operand) {
  int64_t source = 0;
  int64_t stride = 1;
  for (int back = 1; back <= operand.rank(); ++back) {
    const int64_t size = operand[operand.rank() - back];
    source += index % size * stride;
    stride *= size;
    index /= result[result.rank() - back];
  }
  return source;
}

class MatMul final : public Op {
 public:
  explicit MatMul(NodeSpec& spec) : transpose_b_(spec.attrs().flag("transpose_b")) {}

  void run(Call& call) const override {
    const Tensor& a = call.input(0);
    const Tensor& b = call.input(1);
    // A vector on the right is one column, which lies as a transposed matrix does.
    const bool by_columns = transpose_b_ || b.rank() == 1;
    if (a.rank() == 0 || b.rank() == 0 || a.shape().back() != b.size(b.rank() - (by_columns ? 1 : 2))) {
      fail_input("cannot multiply matrices of shapes ", a.shape(), " and ", b.shape());
    }
    const int64_t depth = a.shape().back();
    const int64_t rows = a.rank() == 1 ? 1 : a.size(a.rank() - 2);
    const int64_t columns = b.rank() == 1 ? 1 : b.size(b.rank() - (by_columns ? 2 : 1));
    const Shape a_batch = batch_axes(a.shape());
    const Shape b_batch = batch_axes(b.shape());
    const Shape batch = broadcast(a_batch, b_batch);
    Shape shape = batch;
    if (a.rank() > 1) shape.push_back(rows);
    if (b.rank() > 1) shape.push_back(columns);
    Tensor& y = call.output(0, DType::float32, shape);
    if (y.count() == 0 || depth == 0) {
      std::fill_n(y.data<float>(), y.count(), 0.0F);
      return;
    }

    PackedMatrix packed(columns, depth, Precision::fp32, WeightMemory(call.context));
    int64_t packed_source = -1;
    for (int64_t index = 0; index < batch.count(); ++index) {
      const int64_t source = source_matrix(index, batch, b_batch);
      if (std::exchange(packed_source, source) != source) {
        const float* matrix = b.data<float>() + source * columns * depth;
        if (by_columns) {
          packed.fill(StoredTensor::of(Tensor::borrow(DType::float32, {columns, depth}, matrix)), 0,
                      WeightMemory(call.context));
        } else {
          packed.fill_transposed({matrix, columns});
        }
      }
      const ConstRows x{a.data<float>() + source_matrix(index, batch, a_batch) * rows * depth, depth};
      Linear{packed, nullptr, {}}.apply(call.context, x, rows, {y.data<float>() + index * rows * columns, columns});
      call.context.checkpoint();
    }
  }

 private:
  bool transpose_b_;
};

}  // namespace

std::unique_ptr<const Op> make_matmul(NodeSpec& spec) { return make_op<MatMul>(spec); }

}  // namespace brnn
