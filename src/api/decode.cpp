#include <algorithm>

#include "api/handles.h"
#include "decode/ctc.h"
#include "decode/viterbi.h"

using namespace brnn;       // NOLINT(google-build-using-namespace)
using namespace brnn::api;  // NOLINT(google-build-using-namespace)

namespace {

// An array of no elements may be NULL.
template <class T>
T* array(T* pointer, int64_t count, const char* name) {
  if (count < 0) fail_input("'", name, "' cannot have ", count, " rows");
  return count > 0 ? &required(pointer, name) : pointer;
}

decode::Frames read_frames(const brnn_ctc_scores* given) {
  const brnn_ctc_scores& scores = required(given, "scores");
  const int kind = enum_value(scores.kind);
  if (kind < BRNN_DETECT_SCORES || kind > BRNN_LOGITS)
    fail_input("the scores' kind is ", kind, ", which is no brnn_score_kind");
  return {array(scores.data, scores.frames, "scores"), scores.frames, scores.classes, scores.blank,
          static_cast<decode::ScoreKind>(kind)};
}

brnn_hypothesis write_hypothesis(const decode::Hypothesis& hypothesis, brnn_symbol* symbols) {
  std::ranges::transform(hypothesis.symbols, symbols, [](const decode::Symbol& symbol) {
    return brnn_symbol{symbol.id, symbol.frame, symbol.confidence};
  });
  return {symbols, hypothesis.symbols.size(), hypothesis.log_probability};
}

}  // namespace

brnn_status brnn_ctc_greedy(const brnn_ctc_scores* scores, brnn_ctc_position* position, brnn_symbol* symbols,
                            brnn_hypothesis* hypothesis) {
  return guarded([&] {
    const platform::FloatMode mode;
    decode::Frames frames = read_frames(scores);
    decode::GreedyPosition moved;
    if (position) moved = {position->frame, position->last_id};
    if (moved.frame < 0 || moved.frame > kMaxElements) fail_input("the position's frame cannot be ", moved.frame);
    array(symbols, frames.count(), "symbols");
    required(hypothesis, "hypothesis") = write_hypothesis(decode::ctc_greedy(frames, moved), symbols);
    if (position) *position = {moved.frame, moved.last_id};
  });
}

brnn_status brnn_ctc_beam(const brnn_ctc_scores* scores, int64_t beam_width, int64_t n_best, brnn_symbol* symbols,
                          brnn_hypothesis* hypotheses, size_t* count) {
  return guarded([&] {
    const platform::FloatMode mode;
    decode::Frames frames = read_frames(scores);
    array(symbols, frames.count(), "symbols");
    required(count, "count") = 0;
    for (const decode::Hypothesis& hypothesis : decode::ctc_beam(frames, beam_width, n_best)) {
      (&required(hypotheses, "hypotheses"))[(*count)++] = write_hypothesis(hypothesis, symbols);
      symbols += hypothesis.symbols.size();
    }
  });
}

brnn_status brnn_viterbi(const brnn_crf* crf, const float* emissions, int64_t steps, int64_t* tags, double* score) {
  return guarded([&] {
    const platform::FloatMode mode;
    const auto& [tag_count, transitions, start, end] = required(crf, "crf");
    required(score, "score") =
        decode::viterbi({tag_count, &required(transitions, "transitions"), start, end},
                        array(emissions, steps, "emissions"), {array(tags, steps, "tags"), static_cast<size_t>(steps)});
  });
}
