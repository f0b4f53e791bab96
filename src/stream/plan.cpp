#include "stream/plan.h"

#include <algorithm>
#include <map>

namespace brnn::stream {
namespace {

// Far above any real model, and low enough that products of them fit.
constexpr int64_t kMaxSamples = int64_t{1} << 20;
constexpr int64_t kMaxFactor = int64_t{1} << 10;
constexpr int64_t kMaxSetupLength = int64_t{1} << 25;

Grid read_grid(const Fields& grid) {
  return {grid.integer_in("offset", -kMaxSamples, kMaxSamples), grid.integer_in("divisor", 1, kMaxSamples),
          grid.integer_in("factor", 1, kMaxFactor), grid.integer_in("extra", -kMaxSamples, kMaxSamples)};
}

Reach read_reach(const Fields& reach) {
  return {reach.integer_in("before", 0, kMaxSamples), reach.integer_in("after", -kMaxSamples, kMaxSamples),
          reach.integer_in("stride", 1, kMaxSamples), reach.integer_in("factor", 1, kMaxFactor),
          reach.integer_in("least", 1, kMaxSamples),  reach.flag("fill")};
}

int read_axis(const Fields& fields, std::string_view key) {
  return fields.has(key) ? static_cast<int>(fields.integer_in(key, 0, kMaxRank - 1)) : -1;
}

void expect(bool condition, std::string_view what) {
  if (!condition) fail_model("in the plan for streams, ", what);
}

std::vector<InputPlan> read_inputs(const Model& model, const Fields& time) {
  std::vector<InputPlan> inputs;
  for (const Fields& input : time.children("inputs")) {
    const auto role = input.choice<Role>(
        "role", {{"frames", Role::frames}, {"state", Role::state}, {"lengths", Role::lengths}, {"fixed", Role::fixed}});
    inputs.push_back({role, read_axis(input, "time_axis"), read_axis(input, "batch_axis")});
    expect((role == Role::frames) == (inputs.back().time_axis >= 0), "an input's role does not fit its time axis");
  }
  expect(inputs.size() == model.inputs().size(), "the inputs are not the model's");
  return inputs;
}

// The core needs none of these facts, but those who pad ragged rows rely on them.
void check_outputs(const Model& model, const Fields& time) {
  const std::vector<Fields> outputs = time.children("outputs");
  expect(outputs.size() == model.outputs().size(), "the outputs are not the model's");
  for (const Fields& output : outputs) {
    read_axis(output, "batch_axis");
    if (read_axis(output, "time_axis") >= 0) read_grid(output.child("length"));
  }
}

class PlanReader {
 public:
  PlanReader(const Model& model, const Fields& time, Constants& constants, Plan& plan)
      : model_(model), time_(time), stream_(time.child("stream")), constants_(constants), plan_(plan) {}

  void read() {
    plan_.steps = read_grid(time_.child("steps"));
    read_input_tracks();
    read_setup();
    if (stream_.has("checks")) {
      plan_.checks.plain = std::make_unique<StageGraph>(stream_.child("checks"), constants_);
      plan_.checks.sources = sources(stream_.child("checks").strings("inputs"));
    }
    for (const Fields& stage : stream_.children("stages")) plan_.stages.push_back(read_stage(stage));
    read_outputs();
  }

 private:
  void read_input_tracks() {
    for (size_t index = 0; index < plan_.inputs.size(); ++index) {
      if (plan_.inputs[index].role == Role::frames) plan_.timed_inputs.push_back(index);
    }
    expect(!plan_.timed_inputs.empty() && plan_.timed_inputs.size() <= tracks_.size(), "an input lacks its track");
    for (const size_t input : plan_.timed_inputs) {
      const Track& track = add_track(tracks_[plan_.tracks.size()].string("name"), Stage{});
      expect(track.axis == plan_.inputs[input].time_axis && track.grid == Grid{}, "an input differs from its track");
    }
  }

  void read_setup() {
    const Fields setup = stream_.child("setup");
    plan_.setup = std::make_unique<Graph>(setup, constants_);
    plan_.setup_length = stream_.integer_in("setup_length", 1, kMaxSetupLength);
    const std::vector<std::string> names = setup.strings("outputs");
    const size_t outputs = stream_.children("outputs").size();
    expect(plan_.setup->input_count() == plan_.inputs.size() && names.size() >= outputs,
           "the setup graph does not fit");
    for (size_t index = outputs; index < names.size(); ++index)
      known_.try_emplace(names[index], Source{false, index - outputs});
  }

  void read_outputs() {
    for (const Fields& output : stream_.children("outputs")) {
      const auto port = output.integer_in("port", 0, static_cast<int64_t>(model_.outputs().size()) - 1);
      const Source source = sources({output.string("track")})[0];
      const Shape shape(output.integers("empty_shape"));
      expect(source.is_track && plan_.tracks[source.index].axis < shape.rank(), "an output is no track");
      expect(std::ranges::min(shape) == 0 && shape.checked_count() == 0, "an output's empty shape is not empty");
      plan_.outputs.push_back({static_cast<size_t>(port), source.index, output.flag("log"), shape});
    }
    expect(!plan_.outputs.empty(), "there is no output");
  }

  Stage read_stage(const Fields& fields) {
    using Kind = Stage::Kind;
    Stage stage;
    stage.kind = fields.choice<Kind>(
        "kind",
        {{"local", Kind::local}, {"forward", Kind::forward}, {"backward", Kind::backward}, {"global", Kind::global}});
    if (stage.kind == Kind::local && fields.has("reach")) stage.reach = read_reach(fields.child("reach"));
    const Fields graph = fields.child("graph");
    stage.plain = std::make_unique<StageGraph>(graph, constants_);
    std::vector<std::string> inputs = graph.strings("inputs");
    if (stage.is_layer() && !inputs.empty()) inputs.pop_back();
    stage.sources = sources(inputs);

    stage.is_windowed = stage.kind != Kind::local;
    stage.follows_layer = stage.is_layer();
    plan_.reads_backward = plan_.reads_backward || stage.kind == Kind::backward;
    std::vector<Grid> grids;
    for (const Source& source : stage.sources) {
      if (!source.is_track) continue;
      grids.push_back(plan_.tracks[source.index].grid);
      stage.is_windowed = stage.is_windowed || plan_.tracks[source.index].is_windowed;
      stage.follows_layer = stage.follows_layer || plan_.tracks[source.index].follows_layer;
    }
    stage.input_grid = only(grids);
    grids.clear();
    for (const std::string& name : graph.strings("outputs")) {
      stage.outputs.push_back(plan_.tracks.size());
      grids.push_back(add_track(name, stage).grid);
    }
    stage.output_grid = only(grids);
    expect(stage.input_grid.factor * stage.reach.factor * stage.output_grid.divisor ==
               stage.output_grid.factor * stage.reach.stride * stage.input_grid.divisor,
           "a stage's stride is not that of its tracks");
    if (stage.is_layer() && fields.has("carrying")) read_states(fields, stage);
    return stage;
  }

  void read_states(const Fields& fields, Stage& stage) {
    stage.first_state = plan_.initial_states.size();
    for (const Source& source : sources(fields.strings("states"))) {
      expect(!source.is_track, "an initial state is a track");
      plan_.initial_states.push_back(source.index);
      ++stage.state_count;
    }
    stage.carrying = std::make_unique<StageGraph>(fields.child("carrying"), constants_);
    const Graph& graph = stage.carrying->graph;
    expect(graph.input_count() == stage.sources.size() + 2 + stage.state_count &&
               graph.output_count() == stage.outputs.size() + stage.state_count,
           "a layer does not take and give its states");
  }

  static Grid only(const std::vector<Grid>& grids) {
    expect(!grids.empty() && std::ranges::count(grids, grids[0]) == std::ssize(grids),
           "a stage's tracks differ in length");
    return grids[0];
  }

  // Tracks are listed in the order in which they come to be.
  const Track& add_track(const std::string& name, const Stage& maker) {
    const size_t index = plan_.tracks.size();
    expect(index < tracks_.size() && tracks_[index].string("name") == name, "the tracks are out of order");
    expect(known_.try_emplace(name, Source{true, index}).second, "a track is made twice");
    const auto axis = static_cast<int>(tracks_[index].integer_in("axis", 0, kMaxRank - 1));
    return plan_.tracks.emplace_back(
        Track{axis, read_grid(tracks_[index].child("length")), maker.is_windowed, maker.follows_layer});
  }

  std::vector<Source> sources(const std::vector<std::string>& names) const {
    std::vector<Source> found;
    for (const std::string& name : names) {
      expect(known_.contains(name), text("nothing makes '", name, "' before it is read"));
      found.push_back(known_.at(name));
    }
    return found;
  }

  const Model& model_;
  Fields time_;
  Fields stream_;
  Constants& constants_;
  Plan& plan_;
  std::vector<Fields> tracks_ = stream_.children("tracks");
  std::map<std::string, Source> known_;
};

}  // namespace

Plan read_plan(const Model& model, const Fields& program, Constants& constants) {
  const Fields time = program.has("time") ? program.child("time") : Fields();
  Plan plan;
  if (!time.keys().empty()) {
    plan.inputs = read_inputs(model, time);
    check_outputs(model, time);
  }
  if (time.has("rows")) {
    plan.rows = std::make_unique<StageGraph>(time.child("rows"), constants);
    expect(plan.rows->graph.input_count() == model.inputs().size() &&
               plan.rows->graph.output_count() == model.outputs().size(),
           "the graph for rows is not the model's");
  }
  if (time.has("stream")) {
    PlanReader(model, time, constants, plan).read();
    return plan;
  }
  if (time.has("reason")) plan.reason = time.string("reason");
  if (plan.reason.empty()) plan.reason = "its file has no plan for streams";
  return plan;
}

}  // namespace brnn::stream
