#include "stream/lockstep.h"

#include <algorithm>
#include <array>

namespace brnn::stream {

void blaming(FunctionRef<std::string()> name, FunctionRef<void()> action) {
  try {
    action();
  } catch (const Error& error) {
    if (error.fault() != Fault::input) throw;
    fail_input(name(), error.what());
  }
}

Lockstep::Lockstep(const Graph& graph) : graph_(graph) {
  for (size_t node = 0; node < graph.node_count(); ++node) joins_.emplace_back(graph.description(node));
}

void Lockstep::run(Context& context, size_t lanes, std::span<Tensor> inputs, std::span<Tensor> outputs,
                   LaneName name) const {
  const size_t slot_count = graph_.slot_count();
  const TensorList slots(context, lanes * slot_count);
  const auto slots_of = [&](size_t lane) { return slots.span().data() + lane * slot_count; };
  std::array<size_t, kMaxLanes> places{};
  const auto step = [&](size_t lane) {
    blaming([&] { return name(lane); }, [&] { graph_.run_node(context, places[lane]++, slots_of(lane)); });
  };
  // A lane runs on by itself while it can, so that its values stay in cache.
  const auto run_to_join = [&](size_t lane) {
    while (places[lane] < joins_.size() &&
           (lanes == 1 || !joins_[places[lane]].pays(graph_.call(context, places[lane], slots_of(lane))))) {
      step(lane);
    }
  };
  for (size_t lane = 0; lane < lanes; ++lane) {
    std::ranges::move(inputs.subspan(lane * graph_.input_count(), graph_.input_count()), slots_of(lane));
    run_to_join(lane);
  }

  while (true) {
    const auto leader = static_cast<size_t>(std::min_element(places.begin(), places.begin() + lanes) - places.begin());
    const size_t node = places[leader];
    if (node == joins_.size()) break;
    const auto call_of = [&](size_t lane) { return graph_.call(context, node, slots_of(lane)); };
    std::array<size_t, kMaxLanes> members{leader};
    size_t count = 1;
    for (size_t lane = leader + 1; lane < lanes; ++lane) {
      if (places[lane] == node && joins_[node].matches(call_of(leader), call_of(lane))) members[count++] = lane;
    }
    const bool is_joined =
        count > 1 && joins_[node].run(graph_.op(node), count, [&](size_t member) { return call_of(members[member]); });
    for (const size_t lane : std::span(members).first(count)) {
      is_joined ? graph_.release_after(places[lane]++, slots_of(lane)) : step(lane);
      run_to_join(lane);
    }
  }

  for (size_t lane = 0; lane < lanes; ++lane) {
    graph_.collect(slots_of(lane), outputs.subspan(lane * graph_.output_count(), graph_.output_count()));
  }
}

}  // namespace brnn::stream
