// Memory and processor time, each measured in a process of its own.
#include <sys/resource.h>

#include <chrono>
#include <cstdio>
#include <ctime>
#include <thread>

#include "support.h"

namespace brnn::test {
namespace {

constexpr int64_t kMiB = 1 << 20;

int64_t memory(const std::string& field) {
  const std::string status = read_bytes("/proc/self/status");
  return std::stoll(status.substr(status.find(field + ":") + field.size() + 1)) * 1024;
}

bool is_within(const char* what, int64_t value, int64_t most) {
  if (value > most) std::fputs(text(what, " is ", value, ", more than ", most, "\n").c_str(), stderr);
  return value <= most;
}

// Without the copy of the outputs that Model::run makes.
brnn_status run_and_drop(const Model& model, const brnn_tensor& x) {
  brnn_result* result = nullptr;
  const brnn_status status = brnn_run(model.get(), &x, 1, &result);
  brnn_result_free(result);
  return status;
}

}  // namespace

TEST_SUITE_BEGIN("resources");

TEST_CASE("a BiLSTM over 500,000 steps needs little beyond its input and output, and keeps little") {
  constexpr int64_t kSteps = 500'000;
  constexpr int64_t kUnits = 32;
  for (const brnn_precision precision : kPrecisions) {
    CHECK(holds_in_child([&] {
      const Model model(bilstm(16, kUnits).file(), with(precision, 2));
      const Array x = Array::random({1, kSteps, 16});
      const int64_t before = memory("VmRSS");
      return run_and_drop(model, x.view()) == BRNN_OK &&
             is_within("the peak", memory("VmHWM") - before - kSteps * 2 * kUnits * 4, 64 * kMiB) &&
             is_within("what is kept", memory("VmRSS") - before, 64 * kMiB);
    }));
  }
}

TEST_CASE("2,000 calls with changing shapes do not grow the process") {
  for (const brnn_precision precision : kPrecisions) {
    CHECK(holds_in_child([&] {
      const Model model(bilstm(16, 16).file(), with(precision, 2));
      const Array x = Array::random({8, 250, 16});
      brnn_tensor part = x.view();
      run_and_drop(model, part);
      const int64_t before = memory("VmRSS");
      for (int64_t call = 0; call < 2000; ++call) {
        part.shape[0] = 1 + call % 8;
        part.shape[1] = 1 + call / 8;
        if (run_and_drop(model, part) != BRNN_OK) return false;
      }
      return is_within("the growth", memory("VmRSS") - before, 4 * kMiB);
    }));
  }
}

TEST_CASE("running out of memory is an error that leaves the model whole") {
  for (const brnn_precision precision : kPrecisions) {
    CHECK(holds_in_child([&] {
      const Model model(bilstm(1, 64).file(), with(precision, 2));
      const Array small = Array::random({1, 5, 1});
      const Array large = Array::random({1, 2'000'000, 1});
      const Array before = model.run({small}).y();
      const auto most = static_cast<rlim_t>(memory("VmSize") + 200 * kMiB);
      const rlimit limit{most, most};
      setrlimit(RLIMIT_AS, &limit);
      return run_and_drop(model, large.view()) == BRNN_OUT_OF_MEMORY && model.run({small}).y() == before;
    }));
  }
}

TEST_CASE("workers use no processor time between calls") {
  using namespace std::chrono_literals;
  for (const brnn_precision precision : kPrecisions) {
    const Model model(bilstm(16, 64).file(), with(precision, 2));
    CHECK(run_and_drop(model, Array::random({1, 500, 16}).view()) == BRNN_OK);
    const std::clock_t before = std::clock();
    std::this_thread::sleep_for(200ms);
    CHECK(std::clock() - before < CLOCKS_PER_SEC / 50);
  }
}

TEST_SUITE_END();

}  // namespace brnn::test
