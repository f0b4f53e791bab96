// What only the C interface shows of streams, ragged rows and decoders.
#include <sys/types.h>

#include <array>
#include <cmath>

#include "support.h"

namespace {

thread_local int64_t allocations = 0;

}  // namespace

// The linker sends the core's calls here. _Znwm is operator new.
// NOLINTBEGIN(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" {
void* __real_malloc(size_t size);
void* __real__Znwm(size_t size);
void* __real_mmap(void* address, size_t size, int protection, int flags, int file, off_t offset);

void* __wrap_malloc(size_t size) { return ++allocations, __real_malloc(size); }
void* __wrap__Znwm(size_t size) { return ++allocations, __real__Znwm(size); }
void* __wrap_mmap(void* address, size_t size, int protection, int flags, int file, off_t offset) {
  return ++allocations, __real_mmap(address, size, protection, flags, file, offset);
}
}
// NOLINTEND(bugprone-reserved-identifier, readability-identifier-naming)

namespace brnn::test {

TEST_SUITE_BEGIN("streams");

TEST_CASE("a steady push allocates nothing") {
  const Array x = Array::random({2, 5, 16});
  const std::array blocks{x.view(), x.view(), x.view()};
  for (const brnn_precision precision : kPrecisions) {
    const Model model(format_file(1, precision), with(precision));
    for (const brnn_window window : {brnn_window{8, 4, BRNN_CARRY_STATE, 0}, {3, 4, 6, 0}, {8, 4, 6, 1}}) {
      const std::array owners{Stream(model, window), Stream(model, window), Stream(model, window),
                              Stream(model, window)};
      const std::array streams{owners[1].get(), owners[2].get(), owners[3].get()};
      const auto count_allocations = [&](int pushes) {
        const int64_t before = allocations;
        bool is_fine = true;
        for (int push = 0; push < pushes; ++push) {
          is_fine = is_fine && brnn_stream_push(owners[0].get(), blocks.data(), 1) == BRNN_OK &&
                    brnn_stream_push_many(streams.data(), streams.size(), blocks.data(), 1) == BRNN_OK;
        }
        return is_fine ? allocations - before : -1;
      };
      CHECK(count_allocations(60) > 0);
      CHECK(count_allocations(120) == 0);
    }
  }
}

TEST_CASE("wrong calls on streams are refused") {
  const Model model(format_file(1, BRNN_FP32));
  const Model other(format_file(1, BRNN_FP32));
  const brnn_window window{4, 2, BRNN_CARRY_STATE, 0};
  const Stream one(model, window);
  const Stream foreign(other, window);
  const Array x = Array::random({1, 9, 16});
  const std::array blocks{x.view(), x.view()};
  const auto push_two = [&](brnn_stream* second) {
    return Outcome::of(brnn_stream_push_many(std::array{one.get(), second}.data(), 2, blocks.data(), 1));
  };
  push_two(one.get()).check_failure(BRNN_INPUT_ERROR, {"same stream"});
  push_two(foreign.get()).check_failure(BRNN_INPUT_ERROR, {"another model"});
  push_two(nullptr).check_failure(BRNN_INPUT_ERROR, {"NULL"});
  Outcome::of(brnn_stream_push(one.get(), nullptr, 1)).check_failure(BRNN_INPUT_ERROR, {"NULL"});
  Outcome::of(brnn_stream_push(one.get(), blocks.data(), 0)).check_failure(BRNN_INPUT_ERROR, {"'x'", "missing"});
  Outcome::of(brnn_stream_push(one.get(), blocks.data(), 2)).check_failure(BRNN_INPUT_ERROR, {"1 input", "got 2"});
  brnn_stream* refused = nullptr;
  const brnn_window empty{0, 2, BRNN_CARRY_STATE, 0};
  Outcome::of(brnn_stream_create(model.get(), &empty, &refused)).check_failure(BRNN_INPUT_ERROR, {"chunk is 0"});
  CHECK(one.push(x).y() == foreign.push(x).y());
  CHECK(brnn_model_input(model.get(), 0)->time_axis == 1);
  CHECK(brnn_stream_latency(one.get()).samples == 4 + 2 + 1);
}

TEST_CASE("each of many sequences gets what it would alone") {
  const Model model(format_file(1, BRNN_FP32));
  const std::array sequences{Array::random({1, 3, 16}), Array::random({2, 11, 16}), Array::random({1, 7, 16})};
  const std::array inputs{sequences[0].view(), sequences[1].view(), sequences[2].view()};
  brnn_result* result = nullptr;
  const brnn_status status = brnn_run_many(model.get(), inputs.data(), 1, inputs.size(), &result);
  const Outcome together = Outcome::of(status, result);
  REQUIRE(together.outputs.size() == sequences.size());
  for (size_t index = 0; index < sequences.size(); ++index) {
    CHECK(together.outputs[index] == model.run({sequences[index]}).y());
  }
}

TEST_CASE("the beam finds the text that the best path misses") {
  const Floats probabilities{0.6F, 0.4F, 0.6F, 0.4F};
  const brnn_ctc_scores scores{probabilities.data(), 2, 2, 0, BRNN_DETECT_SCORES};
  std::array<brnn_symbol, 4> symbols{};
  std::array<brnn_hypothesis, 2> found{};
  size_t count = 0;
  REQUIRE(brnn_ctc_greedy(&scores, nullptr, symbols.data(), found.data()) == BRNN_OK);
  CHECK(found[0].count == 0);
  REQUIRE(brnn_ctc_beam(&scores, 4, 2, symbols.data(), found.data(), &count) == BRNN_OK);
  CHECK((count == 2 && found[0].count == 1 && found[0].symbols[0].id == 1 && found[1].count == 0));
  CHECK(std::exp(found[0].log_probability) == doctest::Approx(0.64));
}

TEST_SUITE_END();

}  // namespace brnn::test
