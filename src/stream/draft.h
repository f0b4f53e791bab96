// One call's work on one stream. It changes a copy of the stream's sequence, which the stream takes over only if the
// whole call succeeds.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "stream/schedule.h"
#include "stream/sequence.h"

namespace brnn::stream {

// What a call has for itself. What outlives the call is kept in the stream's own workspace instead.
struct Scratch {
  Context& context;
  Workspace& workspace;
};

class Draft {
 public:
  Draft(const Model& model, const Plan& plan, const Window& window, Workspace& own);

  Sequence& sequence() { return sequence_; }

  void append(Context& context, Blocks blocks);
  // From now on, windows are clipped to the samples that are there.
  void end() { total_ = sequence_.samples; }

  // Whether the next window can be computed. If so, each stage is then fed and its results taken, in order.
  bool open_window();
  bool needs(size_t stage) const;
  void feed(Context& context, size_t stage, std::span<Tensor> inputs) const;
  void take(size_t stage, std::span<Tensor> outputs);
  void close_window(Scratch scratch);

  // The frames that became final, in the stream's own memory.
  void collect(Scratch scratch, std::span<Tensor> results);
  // Lets go of all that belongs to the call.
  void clear();

  const StageGraph& graph(size_t stage) const;

 private:
  bool carries(const Stage& stage) const { return window_.carries_state && stage.carrying; }
  bool has_frames(int64_t window) const;
  Range output_range(size_t output, int64_t window) const;
  int output_axis(size_t output) const { return plan_.tracks[plan_.outputs[output].track].axis; }
  void finish(Scratch scratch, size_t output, Tensor frames);
  void add_to_sums(Context& context, size_t output, const Tensor& frames, int64_t first);
  void finish_sums(Scratch scratch, size_t output, int64_t end);
  void check_tokens(Context& context, Blocks blocks) const;

  const Model& model_;
  const Plan& plan_;
  Window window_;
  Workspace& own_;
  Sequence sequence_;
  std::optional<int64_t> total_;
  Schedule schedule_;
  Schedule following_;  // says where the next window's layers start, and so where to save their states
  std::vector<FrameBuffer> finished_;
};

}  // namespace brnn::stream
