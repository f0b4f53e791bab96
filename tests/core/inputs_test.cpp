// What a call may be given: wrong arguments, empty and hostile values, and work past the limits.
#include <algorithm>
#include <cfenv>
#include <cfloat>
#include <cmath>

#include "support.h"

namespace brnn::test {
namespace {

Array integers(const Sizes& values) { return Array::of_integers({std::ssize(values)}, values); }

bool has_nan(const Floats& values) {
  return std::ranges::any_of(values, [](float value) { return std::isnan(value); });
}

bool is_finite(const Floats& values) {
  return std::ranges::all_of(values, [](float value) { return std::isfinite(value); });
}

// One node on integer inputs, which are named a, b, c and so on.
Outcome run_on_integers(const char* op, const char* attrs, const std::vector<Array>& inputs,
                        const brnn_options& options = {}) {
  ModelText model{};
  std::string names;
  for (char name = 'a'; model.inputs.size() < inputs.size(); ++name) {
    model.inputs.emplace_back(std::string(1, name), "int64");
    names += text(names.empty() ? "\"" : ",\"", model.inputs.back().first, "\"");
  }
  model.nodes = text(R"({"outputs": ["y"], "op": ")", op, R"(", "inputs": [)", names, R"(], "attrs": {)", attrs, "}}");
  return Model(model.file(), options).run(inputs);
}

// Passes x round as many times as "trips" says.
const ModelText kIdleLoop{{{"trips", "int64"}, {"x", "float32"}}, R"(
    {"op": "loop", "inputs": ["trips", "", "x"], "outputs": ["y"],
     "attrs": {"carried": 1, "body": {"inputs": ["trip", "going", "x"], "outputs": ["going", "x"], "nodes": []}}})"};

}  // namespace

TEST_SUITE_BEGIN("inputs");

TEST_CASE("an error names the input, the row, the value and what was expected") {
  for (const brnn_precision precision : kPrecisions) {
    const Model model(tagger().file(), with(precision));
    Array ids = Array::of_integers({3, 30}, Sizes(90, 5));
    model.run({ids, integers({30, 77, 1})}).check_failure(BRNN_INPUT_ERROR, {"'lengths'", "row 1", "77", "30"});
    model.run({ids, integers({30, 3, -1})}).check_failure(BRNN_INPUT_ERROR, {"'lengths'", "row 2", "-1", "30"});
    model.run({ids, integers({30})}).check_failure(BRNN_INPUT_ERROR, {"'lengths'", "3 rows"});
    model.run({ids}).check_failure(BRNN_INPUT_ERROR, {"2 inputs", "got 1"});
    model.run({Array::random({3, 30}), integers({1, 1, 1})}).check_failure(BRNN_INPUT_ERROR, {"'ids'", "int64"});
    CHECK(model.run({ids, integers({30, 0, 1})}).status == BRNN_OK);
    ids.integers[64] = 137;
    model.run({ids, integers({30, 30, 30})}).check_failure(BRNN_INPUT_ERROR, {"'ids'", "row 2", "137", "100"});
  }
}

TEST_CASE("a malformed tensor or a null pointer is an error") {
  const Model model(bilstm(4, 3).file());
  const Array x = Array::random({1, 2, 4});
  brnn_result* result = nullptr;
  const auto refuses = [&](void (*damage)(brnn_tensor&)) {
    brnn_tensor tensor = x.view();
    damage(tensor);
    Outcome::of(brnn_run(model.get(), &tensor, 1, &result)).check_failure(BRNN_INPUT_ERROR, {"'x'"});
    CHECK(result == nullptr);
  };
  refuses([](brnn_tensor& tensor) { tensor.data = nullptr; });
  refuses([](brnn_tensor& tensor) { tensor.data = static_cast<const char*>(tensor.data) + 1; });
  refuses([](brnn_tensor& tensor) { tensor.rank = -1; });
  refuses([](brnn_tensor& tensor) { tensor.rank = BRNN_MAX_RANK + 1; });
  refuses([](brnn_tensor& tensor) { tensor.rank = 2; });
  refuses([](brnn_tensor& tensor) { tensor.shape[1] = -2; });
  refuses([](brnn_tensor& tensor) { tensor.shape[0] = tensor.shape[1] = INT64_MAX; });
  refuses([](brnn_tensor& tensor) { tensor.shape[2] = 3; });
  refuses([](brnn_tensor& tensor) { tensor.dtype = static_cast<brnn_dtype>(3); });
  const brnn_tensor tensor = x.view();
  CHECK(brnn_run(nullptr, &tensor, 1, &result) == BRNN_INPUT_ERROR);
  CHECK(brnn_run(model.get(), nullptr, 1, &result) == BRNN_INPUT_ERROR);
  CHECK(brnn_run(model.get(), &tensor, 1, nullptr) == BRNN_INPUT_ERROR);
}

TEST_CASE("empty input is valid") {
  for (const brnn_precision precision : kPrecisions) {
    const Model model(bilstm(4, 3).file(), with(precision, 2));
    for (const auto& [batch, steps] : {std::pair{0, 5}, {5, 0}, {0, 0}}) {
      CHECK(model.run({Array::random({batch, steps, 4})}).y() == Array{{batch, steps, 6}});
    }
  }
}

TEST_CASE("a row does not depend on its neighbours, and a NaN stays in its row") {
  for (const brnn_precision precision : kPrecisions) {
    CAPTURE(precision);
    const Model model(bilstm(10, 21).file(), with(precision, 2));
    Array x = Array::random({9, 6, 10});
    x.floats[60 + 33] = NAN;
    std::fill_n(x.floats.begin() + 120, 60, 1e30F);
    x.floats[180] = FLT_MAX;
    const Array y = model.run({x}).y();
    CHECK(has_nan(y.row(1)));
    for (const int64_t row : {0, 2, 3, 4, 8}) {
      CHECK(is_finite(y.row(row)));
      CHECK(worst_error(model.run({{{1, 6, 10}, x.row(row)}}).y().floats, y.row(row)) == 0);
    }
  }
}

TEST_CASE("a row does not depend on its padding") {
  for (const brnn_precision precision : kPrecisions) {
    const Model model(tagger().file(), with(precision));
    Floats alone = model.run({Array::of_integers({1, 2}, {7, 8}), integers({2})}).y().floats;
    alone.resize(2 * alone.size());
    const Array padded = model.run({Array::of_integers({2, 4}, {7, 8, 98, 99, 1, 2, 3, 4}), integers({2, 4})}).y();
    CHECK(worst_error(padded.row(0), alone) == 0);
  }
}

TEST_CASE("the caller's floating-point mode changes no result, and is as it was afterwards") {
  for (const brnn_precision precision : kPrecisions) {
    const std::string file = bilstm(10, 21).file();
    const Array x = Array::random({2, 6, 10});
    const Array usual = Model(file, with(precision)).run({x}).y();
    std::fesetround(FE_UPWARD);
    const Model model(file, with(precision));
    const Array upwards = model.run({x}).y();
    CHECK(model.run({Array::random({1})}).status == BRNN_INPUT_ERROR);
    const volatile float least_normal = FLT_MIN;
    const volatile float denormal = least_normal / 4;
    const volatile float rounded = 1 + least_normal;
    std::fesetround(FE_TONEAREST);
    CHECK(denormal > 0);
    CHECK(rounded > 1);
    CHECK(upwards == usual);
  }
}

TEST_CASE("denormals count as zero, so they cannot slow a call") {
  const ModelText product{{{"x", "float32"}},
                          R"({"op": "binary", "inputs": ["x", "k"], "outputs": ["y"], "attrs": {"fn": "mul"}})",
                          {{"k", {{2}, {1e30F, 1e-20F}}}}};
  Array x{{200'000, 2}, Floats(400'000, 1e-20F)};
  for (size_t index = 0; index < x.floats.size(); index += 2) x.floats[index] = 1e-40F;
  CHECK(Model(product.file(), with(BRNN_FP32, 2)).run({x}).y() == Array{x.shape, Floats(400'000)});
}

TEST_CASE("the ends of int64 give a result or an error") {
  const Array ends = integers({INT64_MIN, INT64_MAX});
  const Array least = integers({INT64_MIN});
  const Array most = integers({INT64_MAX});
  CHECK(run_on_integers("binary", R"("fn": "div")", {ends, integers({-1})}).y() == integers({INT64_MIN, -INT64_MAX}));
  CHECK(run_on_integers("binary", R"("fn": "mod")", {ends, integers({-1})}).y() == integers({0, 0}));
  CHECK(run_on_integers("binary", R"("fn": "add")", {ends, ends}).y() == integers({0, -2}));
  CHECK(run_on_integers("binary", R"("fn": "pow")", {integers({-1, 2}), least}).y() == integers({1, 0}));
  CHECK(run_on_integers("unary", R"("fn": "abs")", {ends}).y() == ends);
  CHECK(run_on_integers("range", "", {most, least, least}).y() == integers({INT64_MAX, -1}));
  CHECK(run_on_integers("slice", "", {ends, most, least, integers({0}), least}).y() == most);
  run_on_integers("binary", R"("fn": "div")", {ends, integers({0})}).check_failure(BRNN_INPUT_ERROR, {"'b'", "by 0"});
  run_on_integers("range", "", {least, most, integers({1})}).check_failure(BRNN_INPUT_ERROR, {"too long"});
  run_on_integers("pad", R"("mode": "edge")", {ends, ends}).check_failure(BRNN_INPUT_ERROR, {"padded"});
  for (const Array& size : {least, most}) {
    for (const char* op : {"tile", "reshape", "expand", "gather", "gather_elements", "gather_nd", "top_k"}) {
      CHECK(run_on_integers(op, R"("axis": 0)", {integers({1}), size}).status == BRNN_INPUT_ERROR);
    }
  }
}

TEST_CASE("a NaN that is cast to an integer does not become a plausible one") {
  for (const auto& [bits, most] : {std::pair<int, int64_t>{32, INT32_MAX}, {64, INT64_MAX}}) {
    const ModelText cast{
        {{"x", "float32"}},
        text(R"({"op": "cast", "inputs": ["x"], "outputs": ["y"], "attrs": {"to": "int64", "bits": )", bits, "}}")};
    CHECK(Model(cast.file()).run({{{4}, {NAN, -INFINITY, 1e30F, -2.5F}}}).y() ==
          integers({-most - 1, -most - 1, most, -2}));
  }
}

TEST_CASE("a tensor past the limit is refused, and the limit can be set") {
  const std::vector<Array> huge{integers({1}), integers({1'000'000'000})};
  run_on_integers("expand", "", huge).check_failure(BRNN_INPUT_ERROR, {"8000000000", "max_tensor_bytes"});
  brnn_options options{};
  options.max_tensor_bytes = 8000;
  CHECK(run_on_integers("expand", "", {integers({1}), integers({1000})}, options).status == BRNN_OK);
  CHECK(run_on_integers("expand", "", {integers({1}), integers({1001})}, options).status == BRNN_INPUT_ERROR);
}

TEST_CASE("a loop past the limit is refused, and the limit can be set") {
  brnn_options options{};
  options.max_loop_trips = 100;
  const Model model(kIdleLoop.file(), options);
  const Array x = Array::random({3});
  model.run({integers({101}), x}).check_failure(BRNN_INPUT_ERROR, {"100", "max_loop_trips"});
  CHECK(model.run({integers({100}), x}).y() == x);
}

TEST_CASE("a long call stops when it is asked to") {
  brnn_options options{};
  options.should_stop = [](void*) { return 1; };
  options.max_loop_trips = INT64_MAX;
  CHECK(Model(kIdleLoop.file(), options).run({integers({INT64_MAX}), Array::random({3})}).status == BRNN_INTERRUPTED);
  for (const brnn_precision precision : kPrecisions) {
    options.precision = precision;
    options.threads = 2;
    const Model model(bilstm(1, 256).file(), options);
    CHECK(model.run({Array::random({1, 50'000, 1})}).status == BRNN_INTERRUPTED);
    CHECK(model.run({Array::random({1, 1, 1})}).status == BRNN_OK);
  }
}

TEST_SUITE_END();

}  // namespace brnn::test
