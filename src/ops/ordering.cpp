#include <algorithm>

#include "kernels/kernels.h"
#include "ops/families.h"
#include "ops/operands.h"
#include "ops/ranges.h"
#include "ops/scalar_math.h"

namespace brnn {
namespace {

// A total order in which a NaN comes first, whether the largest or the smallest is sought, so that it stays visible.
template <class T>
bool outranks(T a, T b, bool largest) {
  if (scalar::is_nan(a) || scalar::is_nan(b)) return !scalar::is_nan(b);
  return largest ? b < a : a < b;
}

class ArgReduce final : public Op {
 public:
  explicit ArgReduce(NodeSpec& spec)
      : is_max_(spec.attrs().choice<bool>("fn", {{"max", true}, {"min", false}})),
        axis_(spec.attrs().integer("axis")),
        keeps_dims_(spec.attrs().flag("keep_dims")),
        takes_last_(spec.attrs().flag("last")) {}

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const int reduced = x.shape().axis(axis_);
    Shape shape;
    for (int axis = 0; axis < x.rank(); ++axis) {
      if (axis != reduced || keeps_dims_) shape.push_back(axis == reduced ? 1 : x.size(axis));
    }
    const Around around(x.shape(), reduced);
    if (around.length == 0 && shape.count() > 0)
      fail_operand(0, "axis ", reduced, " of shape ", x.shape(), " is empty");
    auto* places = call.output(0, DType::int64, shape).data<int64_t>();
    const double cycles = static_cast<double>(around.length) * (around.inner == 1 ? 0.3 : 2);
    with_type(x.dtype(), [&]<class T>() {
      for_ranges(call.context, shape.count(), 20 + cycles, [&](int64_t first, int64_t last) {
        for (int64_t line = first; line < last; ++line) {
          places[line] = find_best(x.data<T>() + around.start_of(line), around.length, around.inner);
        }
      });
    });
  }

 private:
  template <class T>
  int64_t find_best(const T* values, int64_t length, int64_t stride) const {
    if constexpr (std::is_same_v<T, float>) {
      if (stride == 1 && !takes_last_) {
        float extreme = 0;
        kernels_.fold(is_max_ ? FoldFn::max : FoldFn::min, values, &extreme, {1, length, 1});
        return kernels_.find(values, length, extreme);
      }
    }
    int64_t best = 0;
    for (int64_t place = 1; place < length; ++place) {
      const T value = values[place * stride];
      const T leader = values[best * stride];
      if (takes_last_ ? !outranks(leader, value, is_max_) : outranks(value, leader, is_max_)) best = place;
    }
    return best;
  }

  bool is_max_;
  int64_t axis_;
  bool keeps_dims_;
  bool takes_last_;
  const RowKernels& kernels_ = kernels().rows;
};

class TopK final : public Op {
 public:
  explicit TopK(NodeSpec& spec) : axis_(spec.attrs().integer("axis")), largest_(spec.attrs().flag("largest")) {}

  void run(Call& call) const override {
    const Tensor& x = call.input(0);
    const int axis = x.shape().axis(axis_);
    const auto k = call.input(1).scalar<int64_t>();
    if (k < 0 || k > x.size(axis)) fail_operand(1, "k is ", k, ", outside [0, ", x.size(axis), "]");
    Shape shape = x.shape();
    shape[axis] = k;
    Tensor& values = call.output(0, x.dtype(), shape);
    int64_t* places = call.wants(1) ? call.output(1, DType::int64, shape).data<int64_t>() : nullptr;
    if (shape.count() == 0) return;

    const Around from(x.shape(), axis);
    const Around to(shape, axis);
    with_type(x.dtype(), [&]<class T>() {
      const Buffer memory = call.context.scratch(from.length * int64_t{sizeof(Entry<T>)});
      auto* entries = memory.as<Entry<T>>();
      for (int64_t line = 0; line < from.outer * from.inner; ++line) {
        const T* source = x.data<T>() + from.start_of(line);
        for (int64_t place = 0; place < from.length; ++place) entries[place] = {source[place * from.inner], place};
        sort_best(call.context, entries, from.length, k);
        for (int64_t rank = 0, target = to.start_of(line); rank < k; ++rank, target += to.inner) {
          values.data<T>()[target] = entries[rank].value;
          if (places) places[target] = entries[rank].place;
        }
      }
    });
  }

 private:
  template <class T>
  struct Entry {
    T value;
    int64_t place;
  };

  // Equal values keep their order.
  template <class T>
  void sort_best(Context& context, Entry<T>* entries, int64_t count, int64_t k) const {
    constexpr int64_t kComparisonsPerCheckpoint = 1 << 18;
    // A heap is quickest only while most entries fail their first comparison.
    constexpr int64_t kEntriesPerHeapPlace = 32;
    int64_t comparisons = 0;
    const auto precedes = [&](const Entry<T>& a, const Entry<T>& b) {
      if (comparisons++ % kComparisonsPerCheckpoint == 0) context.checkpoint();
      if (outranks(b.value, a.value, largest_)) return false;
      return outranks(a.value, b.value, largest_) || a.place < b.place;
    };
    if (k * kEntriesPerHeapPlace <= count) return std::partial_sort(entries, entries + k, entries + count, precedes);
    std::nth_element(entries, entries + k, entries + count, precedes);
    std::sort(entries, entries + k, precedes);
  }

  int64_t axis_;
  bool largest_;
};

}  // namespace

std::span<const OpEntry> ordering_ops() {
  static constexpr OpEntry kOps[] = {{"arg_reduce", 1, make_op<ArgReduce>}, {"top_k", 2, make_op<TopK>}};
  return kOps;
}

}  // namespace brnn
