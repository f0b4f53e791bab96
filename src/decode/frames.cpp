#include "decode/frames.h"

#include "base/shape.h"

namespace brnn::decode {
namespace {

// Wide enough for probabilities that were rounded to float16.
constexpr float kTotalTolerance = 0.01F;

}  // namespace

Frames::Frames(const float* scores, int64_t count, int64_t classes, int64_t blank, ScoreKind kind)
    : scores_(scores), count_(count), classes_(classes), blank_(blank), kind_(kind) {
  Shape{count, classes}.checked_count();
  if (blank < -classes || blank >= classes) fail_input("the blank is ", blank, ", but there are ", classes, " classes");
  if (blank < 0) blank_ += classes;
}

float Frames::fold(FoldFn fn, const float* scores) const {
  float result = 0;
  rows_.fold(fn, scores, &result, {1, classes_, 1});
  return result;
}

Frame Frames::read(int64_t index) {
  const float* scores = scores_ + index * classes_;
  const float highest = fold(FoldFn::max, scores);
  if (!std::isfinite(highest)) fail_input("the best score of frame ", index, " is ", highest, "; expected a number");
  Frame frame{scores, rows_.find(scores, classes_, highest), kind_ == ScoreKind::probabilities, 0};
  if (kind_ == ScoreKind::automatic) {
    frame.holds_probabilities = highest > 0 && highest <= 1 + kTotalTolerance &&
                                std::abs(fold(FoldFn::sum, scores) - 1) <= kTotalTolerance &&
                                fold(FoldFn::min, scores) >= 0;
  } else if (frame.holds_probabilities && (highest == 0 || fold(FoldFn::min, scores) < 0)) {
    fail_input("frame ", index, " does not hold probabilities: its lowest score is ", fold(FoldFn::min, scores),
               " and its highest ", highest);
  }
  if (!frame.holds_probabilities) {
    normalised_.resize(static_cast<size_t>(classes_));
    rows_.softmax(scores, normalised_.data(), {1, classes_, 1}, true);
    frame.log_total = double{highest} - normalised_[static_cast<size_t>(frame.best)];
  }
  return frame;
}

}  // namespace brnn::decode
