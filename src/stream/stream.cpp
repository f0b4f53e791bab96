#include "stream/stream.h"

#include <algorithm>
#include <array>
#include <utility>

#include "stream/snapshot.h"

namespace brnn::stream {
namespace {

// No sequence has this many steps, so larger settings mean the same.
constexpr int64_t kMaxWindowSteps = int64_t{1} << 38;
// What a stream may keep idle: enough for steady pushes, but not all that one long block needed.
constexpr int64_t kIdleBytes = int64_t{32} << 20;

Window checked(const Model& model, const Plan& plan, Window window) {
  if (!plan.reason.empty()) fail_input("this model cannot stream: ", plan.reason);
  if (window.chunk < 1) fail_input("chunk is ", window.chunk, "; expected at least 1 step");
  if (window.lookahead < 0) fail_input("lookahead is ", window.lookahead, "; expected 0 steps or more");
  if (window.history < 0) fail_input("history is ", window.history, "; expected 0 steps or more");
  if (window.blend && window.carries_state) fail_input("blend needs a history: it averages windows that start afresh");
  for (const OutputPlan& output : plan.outputs) {
    const Port& port = model.outputs()[output.port];
    if (window.blend && port.dtype != DType::float32) {
      fail_input("blend averages outputs, but output '", port.name, "' holds ", port.dtype, " values");
    }
  }
  for (int64_t* steps : {&window.chunk, &window.lookahead, &window.history}) *steps = std::min(*steps, kMaxWindowSteps);
  return window;
}

Latency measure_latency(const Plan& plan, const Window& window) {
  // Far enough from the start that its edge plays no part.
  const int64_t index = (int64_t{1} << 21) / window.chunk;
  Schedule schedule(plan, window);
  schedule.compute(index, std::nullopt, [](size_t) { return int64_t{0}; });
  const int64_t ready = first_false({0, kFar}, [&](int64_t samples) { return !schedule.is_covered(samples); });
  int64_t end_step = window.whole(index).end;
  for (size_t place = 0; place < plan.stages.size(); ++place) {
    const Stage& stage = plan.stages[place];
    const Range last{0, schedule.stage(place).input.end - 1};
    if (stage.is_layer()) end_step = std::max(end_step, plan.steps.beside(last, stage.input_grid).end + 1);
  }
  const int64_t first_step = window.kept(index).begin - (window.blend ? window.history : 0);
  return {std::max<int64_t>(plan.steps.divisor / plan.steps.factor, 1), end_step - first_step,
          ready - scale(first_step, plan.steps.divisor, plan.steps.factor)};
}

std::string name_of(size_t stream, size_t count) { return count > 1 ? text("stream ", stream, ": ") : ""; }

// The drafts whose next window is open, to be computed together.
struct Group {
  std::array<Draft*, kMaxLanes> drafts;
  std::array<size_t, kMaxLanes> numbers;
  size_t size = 0;

  void add(Draft& draft, size_t number) {
    drafts[size] = &draft;
    numbers[size++] = number;
  }
};

void run_stage(Context& context, size_t stage, const StageGraph& graph, const Group& group, size_t stream_count) {
  const size_t input_count = graph.graph.input_count();
  const size_t output_count = graph.graph.output_count();
  const TensorList inputs(context, group.size * input_count);
  const TensorList outputs(context, group.size * output_count);
  for (size_t lane = 0; lane < group.size; ++lane) {
    group.drafts[lane]->feed(context, stage, inputs.span().subspan(lane * input_count, input_count));
  }
  graph.lockstep.run(context, group.size, inputs.span(), outputs.span(),
                     [&](size_t lane) { return name_of(group.numbers[lane], stream_count); });
  for (size_t lane = 0; lane < group.size; ++lane) {
    group.drafts[lane]->take(stage, outputs.span().subspan(lane * output_count, output_count));
  }
}

void run_window(Scratch scratch, const Plan& plan, const Group& group, size_t stream_count) {
  for (size_t stage = 0; stage < plan.stages.size(); ++stage) {
    for (const StageGraph* graph : {plan.stages[stage].plain.get(), plan.stages[stage].carrying.get()}) {
      Group members;
      for (size_t lane = 0; lane < group.size; ++lane) {
        Draft& draft = *group.drafts[lane];
        if (draft.needs(stage) && &draft.graph(stage) == graph) members.add(draft, group.numbers[lane]);
      }
      if (members.size > 0) run_stage(scratch.context, stage, *graph, members, stream_count);
    }
  }
  for (Draft* draft : std::span(group.drafts).first(group.size)) draft->close_window(scratch);
  scratch.context.checkpoint();
}

}  // namespace

Stream::Stream(const Model& model, const Plan& plan, const Window& window)
    : model_(model),
      plan_(plan),
      window_(checked(model, plan, window)),
      latency_(measure_latency(plan, window_)),
      sequence_(plan),
      draft_(model, plan, window_, workspace_),
      results_(plan.outputs.size()) {}

void Stream::advance(std::span<Stream* const> streams, int64_t input_bytes, bool is_for_good,
                     FunctionRef<void(Context& context, size_t index)> start) {
  const Model& model = streams[0]->model_;
  const Model::Lease lease(model);
  Context context(lease.workspace(), model.pool(), model.settings(), input_bytes);
  // The drafts hold memory of the lease, so they must be cleared before it ends.
  const auto clear = [&] {
    for (Stream* stream : streams) stream->draft_.clear();
  };
  try {
    for (size_t index = 0; index < streams.size(); ++index) {
      streams[index]->draft_.sequence() = streams[index]->sequence_;
      blaming([&] { return name_of(index, streams.size()); }, [&] { start(context, index); });
    }
    for (bool is_busy = true; std::exchange(is_busy, false);) {
      for (size_t next = 0; next < streams.size();) {
        Group group;
        for (; next < streams.size() && group.size < kMaxLanes; ++next) {
          if (streams[next]->draft_.open_window()) group.add(streams[next]->draft_, next);
        }
        if (group.size == 0) continue;
        run_window({context, lease.workspace()}, streams[0]->plan_, group, streams.size());
        is_busy = true;
      }
    }
    for (Stream* stream : streams) stream->draft_.collect({context, lease.workspace()}, stream->results_);
  } catch (...) {
    clear();
    throw;
  }
  for (Stream* stream : streams) {
    if (is_for_good) std::swap(stream->sequence_, stream->draft_.sequence());
    stream->workspace_.trim(kIdleBytes);
  }
  clear();
}

void Stream::push(std::span<Stream* const> streams, Blocks blocks) {
  if (streams.empty()) return;
  const size_t input_count = streams[0]->plan_.inputs.size();
  int64_t input_bytes = 0;
  for (const std::optional<Tensor>& block : blocks) input_bytes += block ? block->byte_count() : 0;
  advance(streams, input_bytes, true, [&](Context& context, size_t index) {
    streams[index]->draft_.append(context, blocks.subspan(index * input_count, input_count));
  });
}

void Stream::finish(bool is_for_good) {
  Stream* const self = this;
  advance({&self, 1}, 0, false, [&](Context&, size_t) { draft_.end(); });
  if (is_for_good) reset();
}

void Stream::reset() { sequence_.clear(); }

std::vector<std::byte> Stream::save() const { return write_snapshot(model_, plan_, window_, sequence_); }

void Stream::restore(std::span<const std::byte> bytes) { sequence_ = read_snapshot(model_, plan_, window_, bytes); }

}  // namespace brnn::stream
