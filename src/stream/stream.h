#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "stream/draft.h"

namespace brnn::stream {

// The longest wait for a frame: from the start of its chunk until the push that gives it.
struct Latency {
  int64_t stride;  // input samples for each step
  int64_t steps;
  int64_t samples;
};

// A call that fails leaves every stream as it was.
class Stream {
 public:
  // The model and the plan must outlive the stream.
  Stream(const Model& model, const Plan& plan, const Window& window);

  // `blocks` holds all the model's inputs for one stream after another. The streams must be of one model.
  static void push(std::span<Stream* const> streams, Blocks blocks);
  void peek() { finish(false); }
  void flush() { finish(true); }
  void reset();

  // What the last of push, peek and flush gave.
  std::span<const Tensor> results() const { return results_; }
  const Latency& latency() const { return latency_; }

  std::vector<std::byte> save() const;
  void restore(std::span<const std::byte> bytes);

 private:
  void finish(bool is_for_good);
  // Gives the drafts to `start`, computes all the windows that are then ready, and collects their frames.
  static void advance(std::span<Stream* const> streams, int64_t input_bytes, bool is_for_good,
                      FunctionRef<void(Context& context, size_t index)> start);

  const Model& model_;
  const Plan& plan_;
  Window window_;
  Latency latency_;
  Workspace workspace_;
  Sequence sequence_;
  Draft draft_;
  std::vector<Tensor> results_;
};

}  // namespace brnn::stream
