// Everything that a stream remembers.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "stream/frames.h"
#include "stream/plan.h"

namespace brnn::stream {

// The model's inputs, in order. Those without time may be absent.
using Blocks = std::span<const std::optional<Tensor>>;

// The block of an input that has time, once count_samples() has accepted it.
inline const Tensor& present(const std::optional<Tensor>& block) {
  if (!block) fail_input("a block is missing");
  return *block;
}

// What stays the same for a whole sequence. Its memory belongs to no workspace.
struct Setup {
  // Checks the first blocks of a sequence, by running the model on blank frames of their shape.
  Setup(Context& context, const Model& model, const Plan& plan, Blocks blocks);

  // Whether a sequence that starts with these blocks has this setup too.
  bool suits(const Plan& plan, Blocks blocks) const;
  // Refuses blocks that do not go on from the first ones.
  void check(const Model& model, const Plan& plan, Blocks blocks) const;

  std::vector<std::optional<Tensor>> inputs;  // as given, but with no frames
  std::vector<Tensor> fixed;
  std::vector<Tensor> empty_outputs;
};

// Checks each block by itself, and gives their number of samples.
int64_t count_samples(const Model& model, const Plan& plan, Blocks blocks);

// A copy is a snapshot, and costs no more than copying the handles.
struct Sequence {
  explicit Sequence(const Plan& plan)
      : tracks(plan.tracks.size()), states(plan.initial_states.size()), sums(plan.outputs.size()) {}

  // Starts anew. The setup stays, since the next sequence is likely to have the same.
  void clear();

  std::shared_ptr<const Setup> setup;
  int64_t samples = 0;
  int64_t next_window = 0;
  std::vector<FrameBuffer> tracks;
  std::vector<Tensor> states;     // from the first window on
  std::vector<FrameBuffer> sums;  // of the windows so far, for the frames of a blend that are not final
};

}  // namespace brnn::stream
