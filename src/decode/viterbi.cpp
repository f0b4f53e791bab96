#include "decode/viterbi.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "base/shape.h"

namespace brnn::decode {
namespace {

constexpr float kInfinity = std::numeric_limits<float>::infinity();

void check_scores(const char* name, const float* scores, int64_t rows, int64_t columns) {
  if (!scores) return;
  const float* end = scores + Shape{rows, columns}.checked_count();
  const float* bad = std::find_if(scores, end, [](float score) { return !(score < kInfinity); });
  if (bad != end) {
    fail_input("the ", name, " hold ", *bad, " in row ", (bad - scores) / columns, ", column ",
               (bad - scores) % columns, "; expected a number or minus infinity");
  }
}

// The tag whose score, with what it earns next, is highest.
int64_t best_tag(const double* scores, int64_t tags, const float* next, int64_t stride) {
  const auto total = [&](int64_t tag) { return scores[tag] + (next ? next[tag * stride] : 0); };
  int64_t best = 0;
  for (int64_t tag = 1; tag < tags; ++tag) {
    if (total(tag) > total(best)) best = tag;
  }
  return best;
}

}  // namespace

double viterbi(const Crf& crf, const float* emissions, std::span<int64_t> path) {
  const int64_t tags = crf.tags;
  const auto steps = static_cast<int64_t>(path.size());
  if (tags < 1) fail_input("there are ", tags, " tags; expected at least 1");
  check_scores("emissions", emissions, steps, tags);
  check_scores("transitions", crf.transitions, tags, tags);
  check_scores("start scores", crf.start, 1, tags);
  check_scores("end scores", crf.end, 1, tags);
  if (steps == 0) return 0;

  // Keeping scores, and no back pointers, leaves an inner loop of maxima that the compiler vectorises.
  std::vector<double> table(static_cast<size_t>(steps * tags), -double{kInfinity});
  const std::vector<double> transitions(crf.transitions, crf.transitions + tags * tags);
  double* row = table.data();
  for (int64_t tag = 0; tag < tags; ++tag) row[tag] = double{emissions[tag]} + (crf.start ? crf.start[tag] : 0);
  for (int64_t step = 1; step < steps; ++step, row += tags) {
    double* next = row + tags;
    for (int64_t from = 0; from < tags; ++from) {
      const double score = row[from];
      const double* onward = transitions.data() + from * tags;
      for (int64_t to = 0; to < tags; ++to) next[to] = std::max(score + onward[to], next[to]);
    }
    for (int64_t tag = 0; tag < tags; ++tag) next[tag] += emissions[step * tags + tag];
  }

  path.back() = best_tag(row, tags, crf.end, 1);
  const double score = row[path.back()] + (crf.end ? crf.end[path.back()] : 0);
  for (size_t step = path.size() - 1; step > 0; --step) {
    row -= tags;
    path[step - 1] = best_tag(row, tags, crf.transitions + path[step], tags);
  }
  return score;
}

}  // namespace brnn::decode
