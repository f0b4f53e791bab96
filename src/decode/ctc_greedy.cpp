#include "decode/ctc.h"

namespace brnn::decode {

Hypothesis ctc_greedy(Frames& frames, GreedyPosition& position) {
  Hypothesis result;
  for (int64_t index = 0; index < frames.count(); ++index) {
    const Frame frame = frames.read(index);
    const double log_probability = frame.log_probability(frame.best);
    result.log_probability += log_probability;
    if (frame.best != frames.blank() && (position.frame == 0 || frame.best != position.last_id)) {
      result.symbols.push_back({frame.best, position.frame, static_cast<float>(std::exp(log_probability))});
    }
    position = {position.frame + 1, frame.best};
  }
  return result;
}

}  // namespace brnn::decode
