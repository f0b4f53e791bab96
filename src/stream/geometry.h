// Window arithmetic. It saturates, so neither a file nor a caller can make it overflow.
#pragma once

#include <algorithm>
#include <cstdint>

namespace brnn::stream {

// Past the end of any sequence.
constexpr int64_t kFar = int64_t{1} << 60;

// value * numerator / denominator, rounded down. The numerator and the denominator are positive.
constexpr int64_t scale(int64_t value, int64_t numerator, int64_t denominator = 1) {
  const int64_t product = std::clamp(value, -kFar / numerator, kFar / numerator) * numerator;
  return product / denominator - (product % denominator < 0 ? 1 : 0);
}

// Frames [begin, end).
struct Range {
  int64_t begin = kFar;
  int64_t end = -kFar;

  int64_t size() const { return std::max<int64_t>(end - begin, 0); }
  void include(const Range& other) { *this = {std::min(begin, other.begin), std::max(end, other.end)}; }
  Range within(const Range& bounds) const {
    const int64_t first = std::clamp(begin, bounds.begin, bounds.end);
    return {first, std::clamp(end, first, bounds.end)};
  }
  bool operator==(const Range&) const = default;
};

// The first number of the range at which a test fails that holds up to there; its end if there is none.
template <class Test>
int64_t first_false(Range range, const Test& holds) {
  while (range.size() > 0) {
    const int64_t middle = range.begin + range.size() / 2;
    range = holds(middle) ? Range{middle + 1, range.end} : Range{range.begin, middle};
  }
  return range.begin;
}

// How many frames a value has, from the number of input samples.
struct Grid {
  int64_t offset = 0;
  int64_t divisor = 1;
  int64_t factor = 1;
  int64_t extra = 0;

  int64_t length(int64_t samples) const {
    return std::max<int64_t>(scale(scale(samples + offset, 1, divisor), factor) + extra, 0);
  }
  // The frames that lie beside these frames of another grid.
  Range beside(const Range& frames, const Grid& other) const {
    const auto convert = [&](int64_t frame) { return scale(frame, other.divisor * factor, other.factor * divisor); };
    return {convert(frames.begin), convert(frames.end)};
  }
  bool operator==(const Grid&) const = default;
};

// What a stage reads for a run of its frames.
struct Reach {
  int64_t before = 0;
  int64_t after = 1;
  int64_t stride = 1;
  int64_t factor = 1;
  int64_t least = 1;
  // The stage does not pad: it is given zeros beyond the sequence's ends. Otherwise it pads whatever it is given, and
  // the frames that this spoils are dropped.
  bool fill = false;

  Range input_for(const Range& output) const {
    const int64_t begin = scale(scale(output.begin, 1, factor), stride) - before;
    const int64_t end = scale(scale(output.end - 1, 1, factor), stride) + after;
    if (fill) return {begin, end};
    return {std::max<int64_t>(scale(begin, 1, stride) * stride, 0), std::max(end, least)};
  }
  // The number of the first frame that the stage makes from this input.
  int64_t first_output(const Range& input) const { return scale(input.begin + (fill ? before : 0), factor, stride); }
};

// The user's choice, in steps.
struct Window {
  int64_t chunk = 0;
  int64_t lookahead = 0;
  int64_t history = 0;
  bool carries_state = true;
  bool blend = false;

  Range kept(int64_t index) const { return {scale(index, chunk), scale(index + 1, chunk)}; }
  Range whole(int64_t index) const {
    return {std::max<int64_t>(kept(index).begin - history, 0), kept(index).end + lookahead};
  }
  bool operator==(const Window&) const = default;
};

}  // namespace brnn::stream
