// Connectionist temporal classification: from a class for each frame to a sequence of symbols.
#pragma once

#include <cstdint>
#include <vector>

#include "decode/frames.h"

namespace brnn::decode {

struct Symbol {
  int64_t id;
  int64_t frame;     // the first of its run
  float confidence;  // its probability there
};

struct Hypothesis {
  std::vector<Symbol> symbols;
  double log_probability = 0;
};

// Where greedy decoding stands between the blocks of a stream.
struct GreedyPosition {
  int64_t frame = 0;
  int64_t last_id = 0;  // of no meaning before the first frame
};

// The symbols that start in these frames, and the probability of the frames' best classes.
Hypothesis ctc_greedy(Frames& frames, GreedyPosition& position);

// Up to `n_best` hypotheses, best first. Each has the probability of all its alignments that stayed in the beam, and
// the frames of the likeliest.
std::vector<Hypothesis> ctc_beam(Frames& frames, int64_t beam_width, int64_t n_best);

}  // namespace brnn::decode
