#pragma once

#include <cstdint>
#include <span>

namespace brnn::decode {

// A linear-chain conditional random field. A score of minus infinity forbids a tag or a transition.
struct Crf {
  int64_t tags;
  const float* transitions;  // [tags, tags]: from a row's tag to a column's
  const float* start;        // [tags], or null
  const float* end;          // [tags], or null
};

// Fills `path` with the best tags for [path.size(), tags] emissions, and gives their score. Ties go to lower tags.
double viterbi(const Crf& crf, const float* emissions, std::span<int64_t> path);

}  // namespace brnn::decode
