#include "stream/draft.h"

#include <algorithm>
#include <initializer_list>

#include "stream/blend.h"

namespace brnn::stream {
namespace {

// An output may go on past the last step, as a transposed convolution's does, but not by more steps than this.
constexpr int64_t kMaxTailSteps = 1 << 12;

Tensor integers(Context& context, std::initializer_list<int64_t> values) {
  Tensor tensor = context.allocate(DType::int64, {std::ssize(values)});
  std::ranges::copy(values, tensor.data<int64_t>());
  return tensor;
}

}  // namespace

Draft::Draft(const Model& model, const Plan& plan, const Window& window, Workspace& own)
    : model_(model),
      plan_(plan),
      window_(window),
      own_(own),
      sequence_(plan),
      schedule_(plan, window),
      following_(plan, window),
      finished_(plan.outputs.size()) {}

void Draft::append(Context& context, Blocks blocks) {
  const int64_t samples = count_samples(model_, plan_, blocks);
  if (sequence_.samples > 0) {
    sequence_.setup->check(model_, plan_, blocks);
  } else if (!sequence_.setup || !sequence_.setup->suits(plan_, blocks)) {
    sequence_.setup = std::make_shared<const Setup>(context, model_, plan_, blocks);
  }
  if (samples == 0) return;
  if (plan_.checks.plain) check_tokens(context, blocks);
  for (size_t track = 0; track < plan_.timed_inputs.size(); ++track) {
    sequence_.tracks[track].append(own_, present(blocks[plan_.timed_inputs[track]]), plan_.tracks[track].axis, 0,
                                   samples);
  }
  sequence_.samples += samples;
}

void Draft::check_tokens(Context& context, Blocks blocks) const {
  const Graph& graph = plan_.checks.plain->graph;
  const TensorList inputs(context, graph.input_count());
  const TensorList unused(context, graph.output_count());
  std::ranges::transform(plan_.checks.sources, inputs.span().begin(), [&](const Source& source) {
    return source.is_track ? present(blocks[plan_.timed_inputs[source.index]]) : sequence_.setup->fixed[source.index];
  });
  graph.run(context, inputs.span(), unused.span());
}

Range Draft::output_range(size_t output, int64_t window) const {
  const OutputPlan& port = plan_.outputs[output];
  return schedule_.output(port, window).within({0, total_ ? plan_.tracks[port.track].grid.length(*total_) : kFar});
}

// Whether the chunk of this window, or a later one, has any frame of a sequence that has ended.
bool Draft::has_frames(int64_t window) const {
  const Range kept = window_.kept(window);
  const auto is_unfinished = [&](const OutputPlan& port) {
    const Grid& grid = plan_.tracks[port.track].grid;
    return grid.beside(kept, plan_.steps).begin < grid.length(sequence_.samples);
  };
  // A sequence that is too short for one stage gives nothing, whatever padding follows.
  const auto is_empty = [&](const Track& track) { return track.grid.length(sequence_.samples) == 0; };
  return std::ranges::none_of(plan_.tracks, is_empty) &&
         kept.begin < plan_.steps.length(sequence_.samples) + kMaxTailSteps &&
         std::ranges::any_of(plan_.outputs, is_unfinished);
}

bool Draft::open_window() {
  const int64_t index = sequence_.next_window;
  if (sequence_.samples == 0 || (total_ && !has_frames(index))) return false;
  const auto made = [&](size_t track) { return sequence_.tracks[track].range().end; };
  schedule_.compute(index, total_, made);
  for (size_t track = 0; track < plan_.tracks.size(); ++track) {
    sequence_.tracks[track].drop_before(schedule_.track(track).begin);
  }
  if (!total_ && !schedule_.is_covered(sequence_.samples)) return false;
  if (window_.carries_state) following_.compute(index + 1, total_, made);
  return true;
}

bool Draft::needs(size_t stage) const { return schedule_.stage(stage).output.size() > 0; }

const StageGraph& Draft::graph(size_t stage) const {
  return carries(plan_.stages[stage]) ? *plan_.stages[stage].carrying : *plan_.stages[stage].plain;
}

void Draft::feed(Context& context, size_t index, std::span<Tensor> inputs) const {
  const Stage& stage = plan_.stages[index];
  const auto& [input, output, present] = schedule_.stage(index);
  const std::vector<Tensor>& fixed = sequence_.setup->fixed;
  auto next = inputs.begin();
  for (const Source& source : stage.sources) {
    *next++ = source.is_track ? sequence_.tracks[source.index].read(context, input, present) : fixed[source.index];
  }
  if (stage.is_layer()) *next++ = integers(context, {output.begin - input.begin, output.end - input.begin});
  if (!carries(stage)) return;
  *next++ = integers(context, {following_.stage(index).input.within(input).begin - input.begin});
  for (size_t state = stage.first_state; state < stage.first_state + stage.state_count; ++state) {
    *next++ = input.begin == 0 ? fixed[plan_.initial_states[state]] : sequence_.states[state];
  }
}

void Draft::take(size_t index, std::span<Tensor> outputs) {
  const Stage& stage = plan_.stages[index];
  const auto& [input, output, present] = schedule_.stage(index);
  const int64_t first = stage.is_layer() ? output.begin : stage.reach.first_output(input);
  auto next = outputs.begin();
  for (const size_t track : stage.outputs) {
    const int axis = plan_.tracks[track].axis;
    if (stage.is_windowed) {
      sequence_.tracks[track].adopt(std::move(*next++), axis, first);
    } else {
      sequence_.tracks[track].append(own_, *next++, axis, output.begin - first, output.size());
    }
  }
  if (!carries(stage)) return;
  for (size_t state = 0; state < stage.state_count; ++state) {
    sequence_.states[stage.first_state + state] = duplicate(own_, *next++);
  }
}

void Draft::close_window(Scratch scratch) {
  const int64_t index = sequence_.next_window++;
  for (size_t output = 0; output < finished_.size(); ++output) {
    const Range range = output_range(output, index);
    if (range.size() == 0) continue;
    Tensor frames = sequence_.tracks[plan_.outputs[output].track].read(scratch.context, range);
    if (window_.blend) {
      add_to_sums(scratch.context, output, frames, range.begin);
      finish_sums(scratch, output, output_range(output, index + 1).begin);
    } else {
      finish(scratch, output, std::move(frames));
    }
  }
  for (size_t track = 0; track < plan_.tracks.size(); ++track) {
    if (plan_.tracks[track].is_windowed) sequence_.tracks[track] = {};
  }
}

void Draft::finish(Scratch scratch, size_t output, Tensor frames) {
  const int axis = output_axis(output);
  if (finished_[output].range().size() == 0) {
    finished_[output].adopt(std::move(frames), axis, 0);
  } else {
    finished_[output].append(scratch.workspace, frames, axis, 0, frames.size(axis));
  }
}

void Draft::add_to_sums(Context& context, size_t output, const Tensor& frames, int64_t first) {
  FrameBuffer& sums = sequence_.sums[output];
  Tensor sum = duplicate(own_, frames);
  if (sums.range().end > first) {
    accumulate(sum, sums.read(context, {first, sums.range().end}), output_axis(output),
               plan_.outputs[output].is_logarithm);
  }
  sums.adopt(std::move(sum), output_axis(output), first);
}

// No later window has the frames before `end`, so their sums become averages.
void Draft::finish_sums(Scratch scratch, size_t output, int64_t end) {
  FrameBuffer& sums = sequence_.sums[output];
  const Range range = Range{0, end}.within(sums.range());
  if (range.size() == 0) return;
  Tensor averages = duplicate(scratch.workspace, sums.read(scratch.context, range));
  sums.drop_before(range.end);
  average(averages, output_axis(output), plan_.outputs[output].is_logarithm, [&](int64_t frame) {
    // The windows that have a frame are the latest ones.
    const auto is_earlier = [&](int64_t window) { return output_range(output, window).end <= range.begin + frame; };
    return sequence_.next_window - first_false({0, sequence_.next_window}, is_earlier);
  });
  finish(scratch, output, std::move(averages));
}

void Draft::collect(Scratch scratch, std::span<Tensor> results) {
  for (size_t output = 0; output < finished_.size(); ++output) {
    const OutputPlan& port = plan_.outputs[output];
    if (total_) finish_sums(scratch, output, kFar);
    const FrameBuffer& frames = finished_[output];
    if (frames.range().size() > 0) {
      results[output] = duplicate(own_, frames.read(scratch.context, frames.range()));
    } else if (sequence_.setup) {
      results[output] = sequence_.setup->empty_outputs[output];
    } else {
      results[output] = Tensor::borrow(model_.outputs()[port.port].dtype, port.empty_shape, nullptr);
    }
  }
}

void Draft::clear() {
  total_.reset();
  sequence_.clear();
  std::ranges::fill(finished_, FrameBuffer{});
}

}  // namespace brnn::stream
