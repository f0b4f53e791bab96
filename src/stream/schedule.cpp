#include "stream/schedule.h"

#include <algorithm>

namespace brnn::stream {
namespace {

Range clipped(const Range& range, const Grid& grid, std::optional<int64_t> total) {
  return range.within({0, total ? grid.length(*total) : kFar});
}

}  // namespace

Range Schedule::output(const OutputPlan& output, int64_t index) const {
  return plan_.tracks[output.track].grid.beside(window_.blend ? window_.whole(index) : window_.kept(index),
                                                plan_.steps);
}

void Schedule::compute(int64_t index, std::optional<int64_t> total, Progress made) {
  index_ = index;
  std::ranges::fill(tracks_, Range{});
  for (const OutputPlan& port : plan_.outputs) tracks_[port.track].include(output(port, index));
  for (size_t place = stages_.size(); place-- > 0;) {
    const Stage& stage = plan_.stages[place];
    Range needed;
    for (const size_t track : stage.outputs) needed.include(tracks_[track]);
    if (!stage.is_windowed) needed.begin = made(stage.outputs[0]);
    stages_[place] = ranges(stage, needed, index, total);
    for (const Source& source : stage.sources) {
      if (source.is_track) tracks_[source.index].include(stages_[place].present);
    }
  }
}

// After a layer, a stage that pads its input to keep the length pads at the window's edges, so that all layers have
// the same window. Where states are carried it reads on into the past, and in a forward model into the future too.
Range Schedule::visible(const Stage& stage, const Range& output, int64_t index) const {
  if (!stage.follows_layer || stage.input_grid != stage.output_grid || stage.reach.least > 1) return {0, kFar};
  Range window = stage.input_grid.beside(window_.whole(index), plan_.steps);
  window.include(output);
  if (!window_.carries_state) return window;
  return {0, plan_.reads_backward ? window.end : kFar};
}

StageRanges Schedule::ranges(const Stage& stage, Range needed, int64_t index, std::optional<int64_t> total) const {
  if (stage.kind == Stage::Kind::local) {
    const Range output = clipped(needed, stage.output_grid, total);
    const Range input = stage.reach.input_for(output);
    const Range present = clipped(input.within(visible(stage, output, index)), stage.input_grid, total);
    return {stage.reach.fill ? input : present, output, present};
  }
  const Range kept = stage.input_grid.beside(window_.kept(index), plan_.steps);
  Range input = stage.input_grid.beside(window_.whole(index), plan_.steps);
  if (stage.kind == Stage::Kind::forward) input.end = kept.end;
  // The samples left over after the last step belong to the windows that run past it.
  if (stage.kind == Stage::Kind::global && total && window_.whole(index).end > plan_.steps.length(*total))
    input.end = kFar;
  // A layer runs for every chunk, even one that no output frame falls in, or its state would miss those steps.
  needed.include(kept);
  input.include(needed);
  input = clipped(input, stage.input_grid, total);
  return {input, stage.is_layer() ? needed.within(input) : input, input};
}

bool Schedule::is_covered(int64_t samples) const {
  if (window_.whole(index_).end > plan_.steps.length(samples)) return false;
  for (size_t index = 0; index < tracks_.size(); ++index) {
    if (tracks_[index].end > plan_.tracks[index].grid.length(samples)) return false;
  }
  return true;
}

}  // namespace brnn::stream
