#pragma once

#include <cmath>
#include <cstdint>
#include <vector>

#include "kernels/kernels.h"

namespace brnn::decode {

enum class ScoreKind : uint8_t { automatic, probabilities, logits };

// One frame's scores, read as a distribution over the classes.
struct Frame {
  const float* scores;
  int64_t best;  // the first class with the highest score
  bool holds_probabilities;
  double log_total;  // of the exponentials of logits

  double log_probability(int64_t id) const {
    return holds_probabilities ? std::log(double{scores[id]}) : scores[id] - log_total;
  }
};

// A borrowed [frames, classes] matrix. Each frame is judged alone, so cutting a stream into blocks changes nothing.
class Frames {
 public:
  // A negative blank counts from the last class.
  Frames(const float* scores, int64_t count, int64_t classes, int64_t blank, ScoreKind kind);

  int64_t count() const { return count_; }
  int64_t classes() const { return classes_; }
  int64_t blank() const { return blank_; }

  // Refuses a frame that is no distribution.
  Frame read(int64_t index);

 private:
  float fold(FoldFn fn, const float* scores) const;

  const RowKernels& rows_ = kernels().rows;
  const float* scores_;
  int64_t count_;
  int64_t classes_;
  int64_t blank_;
  ScoreKind kind_;
  std::vector<float> normalised_;
};

}  // namespace brnn::decode
