#include <atomic>
#include <thread>

#include "support.h"

namespace brnn::test {
namespace {

// Large enough for each of its nodes to be shared among workers.
ModelText busy_model() {
  ModelText model = bilstm(16, 48);
  model.nodes.replace(model.nodes.find(R"(["y"])"), 5, R"(["states"])");
  model.nodes += R"(,
      {"op": "dense", "inputs": ["states", "head"], "outputs": ["scores"]},
      {"op": "softmax", "inputs": ["scores"], "outputs": ["chances"], "attrs": {"axis": -1}},
      {"op": "binary", "inputs": ["chances", "scores"], "outputs": ["both"], "attrs": {"fn": "add"}},
      {"op": "transpose", "inputs": ["both"], "outputs": ["y"], "attrs": {"perm": [0, 2, 1]}})";
  model.constants["head"] = Array::random({600, 96}, 0.1F);
  return model;
}

}  // namespace

TEST_SUITE_BEGIN("threads");

TEST_CASE("one model serves many threads, each with its own answers and errors") {
  constexpr int kCallers = 4;
  const std::string file = busy_model().file();
  for (const brnn_precision precision : kPrecisions) {
    const Model alone(file, with(precision, 1));
    const Model shared(file, with(precision, 3));
    std::atomic<int> right{0};
    {
      std::vector<std::jthread> callers;
      for (int caller = 0; caller < kCallers; ++caller) {
        const Array x = Array::random({1 + caller % 2, 60 + caller, 16});
        const Array wrong = Array::random({1, 1, 100 + caller});
        callers.emplace_back([&, x, wrong, want = alone.run({x}).y()] {
          for (int call = 0; call < 3; ++call) {
            right += shared.run({x}).y() == want;
            right += shared.run({wrong}).message.find(text(wrong.shape[2])) != std::string::npos;
          }
        });
      }
    }
    CHECK(right == kCallers * 6);
  }
}

TEST_CASE("layers that share one row among workers give the same bits as one thread") {
  const ModelText model{{{"x", "float32"}},
                        R"(
      {"op": "conv", "inputs": ["x", "filters"], "outputs": ["a"], "attrs": {"kernel": [3, 3], "pads": [1, 1, 1, 1]}},
      {"op": "conv", "inputs": ["a", "taps"], "outputs": ["b"], "attrs": {"kernel": [3, 3], "groups": 64}},
      {"op": "pool", "inputs": ["b"], "outputs": ["c"], "attrs": {"kernel": [3, 3], "fn": "max"}},
      {"op": "reduce", "inputs": ["c"], "outputs": ["d"], "attrs": {"fn": "mean", "axes": [1]}},
      {"op": "recurrent", "inputs": ["d", "w", "r"], "outputs": ["y"],
       "attrs": {"cell": "lstm", "direction": "forward", "batch_first": true, "y_layout": "dbt"}})",
                        {{"filters", Array::random({64, 9 * 64}, 0.05F)},
                         {"taps", Array::random({64, 9})},
                         {"w", Array::random({1, 1536, 64}, 0.1F)},
                         {"r", Array::random({1, 1536, 384}, 0.05F)}}};
  const std::string file = model.file();
  const Array x = Array::random({1, 24, 24, 64});
  for (const brnn_precision precision : kPrecisions) {
    CHECK(Model(file, with(precision, 3)).run({x}).y() == Model(file, with(precision, 1)).run({x}).y());
  }
}

TEST_CASE("using one stream from two threads is an error, and loses nothing") {
  const Array block = Array::random({1, 101, 16});
  const brnn_tensor view = block.view();
  for (const brnn_precision precision : kPrecisions) {
    const Model model(format_file(1, precision), with(precision, 2));
    const brnn_window window{16, 8, BRNN_CARRY_STATE, 0};
    const Stream shared(model, window);
    const Stream alone(model, window);
    std::atomic<int> pushes{0};
    std::atomic<int> refusals{0};
    const auto push_until_a_clash = [&] {
      while (refusals == 0 && pushes < 10'000)
        ++(brnn_stream_push(shared.get(), &view, 1) == BRNN_OK ? pushes : refusals);
    };
    {
      const std::jthread other(push_until_a_clash);
      push_until_a_clash();
    }
    CHECK(refusals > 0);
    for (int push = 0; push < pushes; ++push) alone.push(block);
    CHECK(shared.flush().y() == alone.flush().y());
  }
}

TEST_SUITE_END();

TEST_SUITE_BEGIN("fork");

TEST_CASE("a model works, and can be freed, after a fork in the middle of another thread's calls") {
  const Array x = Array::random({1, 100, 16});
  for (const brnn_precision precision : kPrecisions) {
    Model model(busy_model().file(), with(precision, 2));
    const Array want = model.run({x}).y();
    const auto works = [&] { return model.run({x}).y() == want; };
    const auto is_freed = [&] {
      model.free();
      return true;
    };
    CHECK(holds_in_child(is_freed));
    std::atomic<bool> stayed_right{true};
    {
      const std::jthread caller([&](const std::stop_token& stop) {
        while (!stop.stop_requested()) stayed_right = works() && stayed_right;
      });
      for (int child = 0; child < 5; ++child) CHECK(holds_in_child([&] { return works() && is_freed(); }));
    }
    CHECK(stayed_right);
  }
}

TEST_SUITE_END();

}  // namespace brnn::test
