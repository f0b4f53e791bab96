#include "stream/ragged.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace brnn::stream {
namespace {

// A group's values are all held at once, so its inputs are bounded. A token soon becomes a row of floats.
constexpr int64_t kMaxGroupWeight = int64_t{1} << 21;
constexpr int64_t kTokenWeight = 128;

uint32_t free_axes(const Plan& plan, size_t input) {
  const auto bit = [](int axis) { return axis < 0 ? 0U : 1U << axis; };
  return plan.rows ? bit(plan.inputs[input].time_axis) | bit(plan.inputs[input].batch_axis) : 0;
}

}  // namespace

std::vector<Tensor> run_many(const Model& model, const Plan& plan, const Lockstep& main_graph, size_t sequences,
                             std::span<Tensor> inputs) {
  const Lockstep& graph = plan.rows ? plan.rows->lockstep : main_graph;
  const size_t input_count = model.inputs().size();
  const size_t output_count = model.outputs().size();
  const auto name = [](size_t sequence) { return text("sequence ", sequence, ": "); };
  std::vector<int64_t> weights(sequences);
  int64_t input_bytes = 0;
  for (size_t index = 0; index < inputs.size(); ++index) {
    const Tensor& input = inputs[index];
    blaming([&] { return name(index / input_count); },
            [&] { model.check_input(index % input_count, input, free_axes(plan, index % input_count)); });
    weights[index / input_count] += input.count() * (input.dtype() == DType::int64 ? kTokenWeight : 1);
    input_bytes += input.byte_count();
  }
  std::vector<size_t> order(sequences);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater{}, [&](size_t sequence) { return weights[sequence]; });

  const Model::Lease lease(model);
  std::vector<Tensor> results(sequences * output_count);
  Context context(lease.workspace(), model.pool(), model.settings(), input_bytes);
  for (std::span rest(order); !rest.empty();) {
    const auto most = static_cast<size_t>(kMaxGroupWeight / std::max<int64_t>(weights[rest[0]], 1));
    const std::span group = rest.first(std::min({std::max<size_t>(most, 1), kMaxLanes, rest.size()}));
    rest = rest.subspan(group.size());
    const TensorList group_inputs(context, group.size() * input_count);
    const TensorList outputs(context, group.size() * output_count);
    for (size_t lane = 0; lane < group.size(); ++lane) {
      std::ranges::move(inputs.subspan(group[lane] * input_count, input_count),
                        group_inputs.span().subspan(lane * input_count).begin());
    }
    graph.run(context, group.size(), group_inputs.span(), outputs.span(),
              [&](size_t lane) { return name(group[lane]); });
    for (size_t index = 0; index < outputs.span().size(); ++index) {
      make_independent(outputs[index]);
      results[group[index / output_count] * output_count + index % output_count] = std::move(outputs[index]);
    }
    context.checkpoint();
  }
  return results;
}

}  // namespace brnn::stream
