#include "stream/sequence.h"

#include <algorithm>

namespace brnn::stream {
namespace {

// Ones are valid as features, token ids and lengths.
Tensor blank_frames(Context& context, const Tensor& block, int axis, int64_t length) {
  Tensor frames = context.allocate(block.dtype(), with_size(block.shape(), axis, length));
  if (block.dtype() == DType::float32) std::fill_n(frames.data<float>(), frames.count(), 1.0F);
  if (block.dtype() == DType::int64) std::fill_n(frames.data<int64_t>(), frames.count(), 1);
  if (block.dtype() == DType::boolean) std::fill_n(frames.bytes(), frames.count(), std::byte{1});
  return frames;
}

// An initial state that is left out is zero. Nothing reads the lengths but for their shape.
Tensor stand_in(Context& context, const Port& port, const InputPlan& input, int64_t rows) {
  Shape shape = port.shape.value_or(Shape{-1});
  if (port.shape && input.batch_axis >= 0 && input.batch_axis < shape.rank()) shape[input.batch_axis] = rows;
  if (input.role == Role::fixed || std::ranges::count(shape, -1) > 0) {
    fail_input("input '", port.name, "' has no time axis, and must be given at the start of a stream");
  }
  return filled_with_zeros(context.allocate(port.dtype, shape));
}

Tensor without_frames(const Tensor& tensor, int axis) {
  return Tensor::borrow(tensor.dtype(), with_size(tensor.shape(), axis, 0), nullptr);
}

bool is_same(const std::optional<Tensor>& kept, const std::optional<Tensor>& given, const InputPlan& input) {
  if (input.role == Role::lengths) return true;
  if (!kept || !given) return !kept && !given;
  return has_same_values(*kept, input.role == Role::frames ? without_frames(*given, input.time_axis) : *given);
}

}  // namespace

int64_t count_samples(const Model& model, const Plan& plan, Blocks blocks) {
  const size_t first = plan.timed_inputs[0];
  int64_t samples = 0;
  for (const size_t index : plan.timed_inputs) {
    const std::string& name = model.inputs()[index].name;
    const int axis = plan.inputs[index].time_axis;
    const std::optional<Tensor>& block = blocks[index];
    if (!block) fail_input("the block for input '", name, "' is missing");
    model.check_input(index, *block, 1U << axis);
    if (axis >= block->rank()) fail_input("input '", name, "' has shape ", block->shape(), ", but time is axis ", axis);
    if (index != first && block->size(axis) != samples) {
      fail_input("the block for input '", name, "' has ", block->size(axis), " frames, but that for '",
                 model.inputs()[first].name, "' has ", samples);
    }
    samples = block->size(axis);
  }
  for (size_t index = 0; index < blocks.size(); ++index) {
    const std::optional<Tensor>& given = blocks[index];
    if (!given || plan.inputs[index].role == Role::frames) continue;
    model.check_input(index, *given);
    if (plan.inputs[index].role == Role::lengths &&
        std::ranges::count(given->values<int64_t>(), samples) < given->count()) {
      fail_input("the rows of a stream are equally long, so input '", model.inputs()[index].name,
                 "' can only be left out or be the block's length, ", samples);
    }
  }
  return samples;
}

Setup::Setup(Context& context, const Model& model, const Plan& plan, Blocks blocks) : inputs(blocks.size()) {
  const int batch_axis = plan.inputs[plan.timed_inputs[0]].batch_axis;
  const Tensor& first = present(blocks[plan.timed_inputs[0]]);
  const int64_t rows = batch_axis >= 0 && batch_axis < first.rank() ? first.size(batch_axis) : 1;
  std::vector<Tensor> feeds;
  for (size_t index = 0; index < blocks.size(); ++index) {
    const InputPlan& input = plan.inputs[index];
    const std::optional<Tensor>& given = blocks[index];
    if (!given || input.role == Role::lengths) {
      feeds.push_back(given ? *given : stand_in(context, model.inputs()[index], input, rows));
    } else if (input.role == Role::frames) {
      feeds.push_back(blank_frames(context, *given, input.time_axis, plan.setup_length));
      inputs[index] = without_frames(*given, input.time_axis);
    } else {
      feeds.push_back(*given);
      make_independent(inputs[index].emplace(*given));
    }
  }
  std::vector<Tensor> results(plan.setup->output_count());
  blaming([&] { return text("the model cannot take blocks of shape ", first.shape(), ": "); },
          [&] { plan.setup->run(context, feeds, results); });
  for (size_t index = 0; index < results.size(); ++index) {
    Tensor& result = results[index];
    if (index >= plan.outputs.size()) {
      make_independent(result);
      fixed.push_back(std::move(result));
      continue;
    }
    const Track& track = plan.tracks[plan.outputs[index].track];
    if (track.axis >= result.rank() || result.size(track.axis) != track.grid.length(plan.setup_length)) {
      fail_input("with blocks of shape ", first.shape(), ", time is not where it should be in output '",
                 model.outputs()[plan.outputs[index].port].name, "'");
    }
    empty_outputs.push_back(without_frames(result, track.axis));
  }
}

bool Setup::suits(const Plan& plan, Blocks blocks) const {
  for (size_t index = 0; index < blocks.size(); ++index) {
    if (!is_same(inputs[index], blocks[index], plan.inputs[index])) return false;
  }
  return true;
}

void Setup::check(const Model& model, const Plan& plan, Blocks blocks) const {
  for (size_t index = 0; index < blocks.size(); ++index) {
    const InputPlan& input = plan.inputs[index];
    const std::optional<Tensor>& given = blocks[index];
    if (!given || is_same(inputs[index], given, input)) continue;
    const std::string& name = model.inputs()[index].name;
    if (input.role == Role::frames) {
      fail_input("the block for input '", name, "' has shape ", given->shape(), "; after the earlier blocks, expected ",
                 with_size(present(inputs[index]).shape(), input.time_axis, given->size(input.time_axis)));
    }
    fail_input("input '", name, "' cannot change within a sequence",
               input.role == Role::state ? ": it is the initial state, and the stream carries it on" : "");
  }
}

void Sequence::clear() {
  samples = 0;
  next_window = 0;
  std::ranges::fill(tracks, FrameBuffer{});
  std::ranges::fill(states, Tensor{});
  std::ranges::fill(sums, FrameBuffer{});
}

}  // namespace brnn::stream
