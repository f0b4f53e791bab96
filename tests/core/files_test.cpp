// Damaged, hostile and old model files.
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "fuzz/target.h"
#include "support.h"

namespace brnn::test {
namespace {

// With a right checksum, so that the reader's other checks are reached. The header's length must not change.
std::string edited(std::string file, const std::string& before, std::string after) {
  after.resize(before.size(), ' ');
  return sealed(file.replace(file.find(before), before.size(), after));
}

ModelText nested_branches(int depth) {
  std::string nodes = R"({"op": "unary", "inputs": ["x"], "outputs": ["y"], "attrs": {"fn": "neg"}})";
  for (int level = 0; level < depth; ++level) {
    nodes = text(R"({"op": "cast", "inputs": ["x"], "outputs": ["yes"], "attrs": {"to": "bool"}},
        {"op": "if", "inputs": ["yes", "x"], "outputs": ["y"], "attrs": {
         "else": {"inputs": ["x"], "outputs": ["x"], "nodes": []},
         "then": {"inputs": ["x"], "outputs": ["y"], "nodes": [)",
                 nodes, "]}}}");
  }
  return {{{"x", "float32"}}, nodes};
}

}  // namespace

TEST_SUITE_BEGIN("files");

TEST_CASE("a committed file of each precision runs, and its stream outlives the model") {
  const Array x = format_example(1, "x");
  const Array y = format_example(1, "y");
  for (const auto& [precision, tolerance] : {std::pair{BRNN_FP32, 1e-5}, {BRNN_INT16, 1e-3}, {BRNN_INT8, 5e-2}}) {
    Model model(format_file(1, precision));
    CHECK(brnn_model_precision(model.get()) == precision);
    CHECK(worst_error(model.run({x}).y().floats, y.floats) < tolerance);
    const Stream stream(model, {4, 20, BRNN_CARRY_STATE, 0});
    model.free();
    CHECK(stream.push(x).y().floats.empty());
    CHECK(worst_error(stream.flush().y().floats, y.floats) < tolerance);
  }
}

TEST_CASE("a file that is cut short or has a flipped bit anywhere is refused by name") {
  const std::string file = bilstm(2, 1).file();
  REQUIRE(try_load(file).status == BRNN_OK);
  for (size_t place = 0; place < file.size(); ++place) {
    CAPTURE(place);
    try_load(file.substr(0, place)).check_failure(BRNN_MODEL_ERROR, {"tried.brnn", "truncated"});
    std::string flipped = file;
    flipped[place] = static_cast<char>(flipped[place] ^ 1 << place % 8);
    const Outcome outcome = try_load(flipped);
    outcome.check_failure(
        BRNN_MODEL_ERROR,
        {"tried.brnn", outcome.message.find("truncated") == std::string::npos ? "damaged" : "truncated"});
  }
  try_load(file + "x").check_failure(BRNN_MODEL_ERROR, {"follow"});
}

TEST_CASE("a file that is whole but wrong is refused with the cause") {
  const std::string file = bilstm(2, 1).file();
  const auto refuses = [&](const std::string& before, const std::string& after, const std::string& cause) {
    try_load(edited(file, before, after)).check_failure(BRNN_MODEL_ERROR, {"tried.brnn", cause});
  };
  refuses(R"("version":"1")", R"("version":"2")", "newer");
  refuses(R"("format":"brnn")", R"("format":"pt")", "not a .brnn file");
  refuses("[0,32]", "[32,0]", "offsets");
  refuses("[32,64]", "[0,32]", "overlap");
  refuses("[2,4,2]", "[2,4,3]", "bytes");
  refuses("[2,4,1]", "[2,2,2]", "recurrent weights");
  refuses("[2,4]", "[-8]", "negative");
  refuses("F32", "F16", "F16");
  refuses("recurrent", "recursion", "recursion");
  refuses("lstm", "lsmt", "lsmt");
  refuses("bias", "sbia", "sbia");
  refuses("true", "0.5", "batch_first");
}

TEST_CASE("graphs nested past the limit are refused, and the limit can be set") {
  const Array x{{1}, {2}};
  CHECK(Model(nested_branches(32).file()).run({x}).y().floats[0] == -2);
  try_load(nested_branches(33).file()).check_failure(BRNN_MODEL_ERROR, {"32", "max_graph_depth"});
  brnn_options options{};
  options.max_graph_depth = 256;
  CHECK(Model(nested_branches(256).file(), options).run({x}).y().floats[0] == -2);
  options.max_graph_depth = 257;
  try_load(nested_branches(1).file(), options).check_failure(BRNN_INPUT_ERROR, {"max_graph_depth"});
}

TEST_CASE("JSON nested a million deep does not overflow the stack") {
  const ModelText model{{}, std::string(1'000'000, '[') + std::string(1'000'000, ']')};
  CHECK(try_load(model.file()).status == BRNN_MODEL_ERROR);
}

TEST_CASE("overwriting or removing a file does not harm a loaded model") {
  const std::string path = std::filesystem::temp_directory_path() / text("brnn_test_", getpid(), ".brnn");
  const std::string file = bilstm(64, 64).file();
  const Array x = Array::random({1, 3, 64});
  const brnn_tensor view = x.view();
  for (const brnn_precision precision : kPrecisions) {
    const brnn_options options = with(precision);
    std::ofstream(path, std::ios::binary) << file;
    brnn_model* model = nullptr;
    REQUIRE(brnn_model_load(path.c_str(), &options, &model) == BRNN_OK);
    std::ofstream(path) << "gone";
    std::filesystem::remove(path);
    brnn_result* result = nullptr;
    const brnn_status status = brnn_run(model, &view, 1, &result);
    brnn_model_free(model);
    CHECK(Outcome::of(status, result).y() == Model(file, options).run({x}).y());
    Outcome::of(brnn_model_load(path.c_str(), &options, &model)).check_failure(BRNN_MODEL_ERROR, {path});
  }
}

TEST_CASE("the fuzzer's findings do no harm") {
  for (const auto& entry : std::filesystem::directory_iterator(BRNN_TESTS "/core/fuzz/findings")) {
    CAPTURE(entry.path().string());
    const std::string file = read_bytes(entry.path());
    CHECK_NOTHROW(exercise(sealed(file), choices_of(file)));
  }
}

TEST_SUITE_END();

}  // namespace brnn::test
