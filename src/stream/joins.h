// Runs one node once for several lanes, by joining their rows.
#pragma once

#include <cstdint>
#include <string>

#include "ops/op.h"

namespace brnn::stream {

class Join {
 public:
  using Calls = FunctionRef<Call(size_t lane)>;

  // From the node's description in the file.
  explicit Join(const Fields& node);

  // Whether the call can be joined with others, and would gain by it.
  bool pays(const Call& call) const;
  // For calls that pay: whether these two can be joined.
  bool matches(const Call& a, const Call& b) const;
  // Sets each lane's outputs. False if an input was refused: running the lanes apart then shows whose it was.
  bool run(const Op& op, size_t lanes, Calls calls) const;

 private:
  enum class Kind : uint8_t { none, dense, conv, recurrent };

  // Of a dense or conv node's input: how many of its first axes count rows.
  int row_axes(const Tensor& x) const { return kind_ == Kind::dense ? x.rank() - 1 : 1; }
  bool has_sound_rows(const Call& call) const;
  Tensor join_input(size_t index, size_t lanes, Calls calls, int64_t steps, int64_t rows) const;
  void run_stacked(const Op& op, size_t lanes, Calls calls) const;
  void run_recurrent(const Op& op, size_t lanes, Calls calls) const;

  Kind kind_ = Kind::none;
  // A recurrent node's layout.
  int time_axis_ = 0;
  int row_axis_ = 1;
  int y_time_axis_ = 0;
  int y_row_axis_ = 0;
};

}  // namespace brnn::stream
