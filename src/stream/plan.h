// How a model streams: the `time` part of its file (docs/streaming.md), verified.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "graph/model.h"
#include "stream/geometry.h"
#include "stream/lockstep.h"

namespace brnn::stream {

enum class Role : uint8_t { frames, state, lengths, fixed };

struct InputPlan {
  Role role;
  int time_axis;   // of frames
  int batch_axis;  // -1 if there is none
};

// A value that passes between stages as runs of frames.
struct Track {
  int axis;
  Grid grid;
  // It is computed afresh in each window. The frames of any other are computed once and kept while they are needed.
  bool is_windowed;
  bool follows_layer;
};

struct OutputPlan {
  size_t port;
  size_t track;
  bool is_logarithm;
  Shape empty_shape;  // for a stream that has seen no block
};

// An input of a stage: a track, or one of the setup graph's fixed values.
struct Source {
  bool is_track;
  size_t index;
};

// A graph that can run for several streams at once.
struct StageGraph {
  StageGraph(const Fields& description, Constants& constants) : graph(description, constants), lockstep(graph) {}

  Graph graph;
  Lockstep lockstep;
};

struct Stage {
  enum class Kind : uint8_t { local, forward, backward, global };

  bool is_layer() const { return kind == Kind::forward || kind == Kind::backward; }

  Kind kind = Kind::local;
  Reach reach;
  bool is_windowed = false;
  bool follows_layer = false;  // or is one
  std::vector<Source> sources;
  std::vector<size_t> outputs;
  Grid input_grid;
  Grid output_grid;
  // Takes the sources, and in a layer then the steps to keep.
  std::unique_ptr<const StageGraph> plain;
  // Null, or the layer that also takes the step at which to save and the states, and also gives the states.
  std::unique_ptr<const StageGraph> carrying;
  size_t first_state = 0;
  size_t state_count = 0;
};

struct Plan {
  std::vector<InputPlan> inputs;
  // Null, or the model's graph freed from its declared batch size and length.
  std::unique_ptr<const StageGraph> rows;
  // Why the model cannot stream. If this is not empty, the rest is.
  std::string reason;

  std::vector<size_t> timed_inputs;  // their frames are the first tracks
  std::vector<Track> tracks;
  std::vector<OutputPlan> outputs;
  std::vector<Stage> stages;
  std::vector<size_t> initial_states;  // fixed values
  Grid steps;
  bool reads_backward = false;
  // Runs the model on blank frames. It gives the outputs, for their shapes, and then the fixed values.
  std::unique_ptr<const Graph> setup;
  int64_t setup_length = 0;
  // Looks up a block's tokens. It has no graph if there are none.
  Stage checks;
  // The file's, by which a saved stream knows its model.
  uint32_t checksum = 0;
};

Plan read_plan(const Model& model, const Fields& program, Constants& constants);

}  // namespace brnn::stream
