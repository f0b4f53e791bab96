// Which frames each stage reads and makes for one window. It is worked out backwards from the chunk, and depends on
// nothing but the window's number and, once that is known, the sequence's length.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "stream/plan.h"

namespace brnn::stream {

struct StageRanges {
  Range input;
  Range output;
  Range present;  // the part of the input that is not zeros
};

class Schedule {
 public:
  // How many frames of a track that is not windowed have been made.
  using Progress = FunctionRef<int64_t(size_t track)>;

  Schedule(const Plan& plan, const Window& window)
      : plan_(plan), window_(window), tracks_(plan.tracks.size()), stages_(plan.stages.size()) {}

  // `total` is the sequence's number of samples, if it has ended.
  void compute(int64_t index, std::optional<int64_t> total, Progress made);

  // Whether a sequence that has this many samples so far has all that the window needs.
  bool is_covered(int64_t samples) const;

  const Range& track(size_t index) const { return tracks_[index]; }
  const StageRanges& stage(size_t index) const { return stages_[index]; }
  // The frames of an output that a window gives, before they are clipped to the sequence.
  Range output(const OutputPlan& output, int64_t index) const;

 private:
  Range visible(const Stage& stage, const Range& output, int64_t index) const;
  StageRanges ranges(const Stage& stage, Range needed, int64_t index, std::optional<int64_t> total) const;

  const Plan& plan_;
  Window window_;
  int64_t index_ = 0;
  std::vector<Range> tracks_;
  std::vector<StageRanges> stages_;
};

}  // namespace brnn::stream
