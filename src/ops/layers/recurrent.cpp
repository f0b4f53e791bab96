// The `recurrent` operator: checks a call, and describes what each direction has to do.
#include <algorithm>
#include <array>
#include <string>

#include "ops/layers/makers.h"
#include "ops/layers/schedule.h"
#include "ops/layers/weights.h"

namespace brnn {
namespace {

enum Input : uint8_t { kX, kW, kR, kBias, kLengths, kInitialH, kInitialC, kExtra, kMask, kSaveStep, kKeep, kInitialY };
enum Output : uint8_t { kY, kFinalH, kFinalC };
enum class Feed : uint8_t { input, projected, lookup };
enum class Merge : uint8_t { none, concat, sum, mul, ave };

struct Sizes {
  int64_t steps;
  int64_t batch;
  int64_t units;
  int64_t width;  // of one direction's gates
};

using Directions = std::span<Direction>;

class Recurrent final : public Op {
 public:
  explicit Recurrent(NodeSpec& spec) : Recurrent(spec, spec.attrs()) {}

  void run(Call& call) const override {
    std::optional<Matrices> r_room;
    std::optional<Matrices> w_room;
    const Matrices& r = r_.get(call, r_room, [this](auto&&... arguments) { return pack_r(arguments...); });
    const Tensor& x = call.input(kX);
    if (x.rank() != (feed_ == Feed::lookup ? 2 : 3)) {
      fail_operand(kX, "a recurrent layer expected ", feed_ == Feed::lookup ? 2 : 3, " axes, got shape ", x.shape());
    }
    const Sizes sizes{x.size(batch_first_ ? 1 : 0), x.size(batch_first_ ? 0 : 1), r.shape[2], r.shape[1]};
    const Buffer row_memory = call.context.scratch(sizes.batch * static_cast<int64_t>(sizeof(BatchRow)));
    const std::span rows(row_memory.as<BatchRow>(), static_cast<size_t>(sizes.batch));
    read_rows(call, sizes, rows);

    std::array<Direction, 2> both{};
    const Directions directions(both.data(), cells_.size());
    bind_cells(call, sizes, r, directions);
    const auto pack = [this](auto&&... arguments) { return pack_w(arguments...); };
    bind_inputs(call, sizes, w_ ? &w_->get(call, w_room, pack) : nullptr, directions);
    const Tensor ids = bind_ids(call, sizes, rows, directions);
    bind_states(call, sizes, directions);
    bind_steps(call, sizes, directions);
    const Tensor unmerged = bind_y(call, sizes, directions);
    if (sizes.batch == 0) return;

    run_directions(call.context, directions, rows);
    if (unmerged.bytes()) merge(unmerged, directions[0].y.data);
  }

 private:
  Recurrent(NodeSpec& spec, const Fields& attrs)
      : cells_(read_cells(attrs)),
        is_reverse_(attrs.string("direction") == "reverse"),
        feed_(attrs.has("feed")
                  ? attrs.choice<Feed>(
                        "feed", {{"input", Feed::input}, {"projected", Feed::projected}, {"lookup", Feed::lookup}})
                  : Feed::input),
        merge_(attrs.has("merge")
                   ? attrs.choice<Merge>(
                         "merge",
                         {{"concat", Merge::concat}, {"sum", Merge::sum}, {"mul", Merge::mul}, {"ave", Merge::ave}})
                   : Merge::none),
        batch_first_(attrs.flag("batch_first")),
        repeats_masked_(attrs.has("masked_output") &&
                        attrs.choice<bool>("masked_output", {{"zero", false}, {"previous", true}})),
        wants_y_(spec.is_read(kY)),
        y_layout_(attrs.string("y_layout")),
        r_(spec, kR, text("recurrent ", cells_.size(), " ", cells_[0].gates(), " ", cells_[0].resets_first()),
           [this](auto&&... arguments) { return pack_r(arguments...); }) {
    if (!std::ranges::is_permutation(y_layout_, std::string_view(merge_ == Merge::none ? "tdb" : "tb"))) {
      fail_model("'y_layout' cannot be '", y_layout_, "'");
    }
    if (cells_[0].kind() != CellKind::lstm && (spec.has_input(kInitialC) || spec.is_read(kFinalC))) {
      fail_model("only an LSTM has a cell state");
    }
    if (spec.has_input(kExtra) && (cells_[0].kind() == CellKind::rnn || cells_[0].resets_first())) {
      fail_model("this cell takes no extra weights");
    }
    if (feed_ != Feed::input && spec.has_input(kBias)) fail_model("projected inputs take no bias");
    if (feed_ != Feed::input) return;
    const std::string form =
        order().is_cut() ? text("blocks ", cells_[0].gates(), " ", order().columns()) : std::string(Matrices::kForm);
    w_.emplace(spec, kW, form, [this](auto&&... arguments) { return pack_w(arguments...); });
  }

  static std::vector<Cell> read_cells(const Fields& attrs) {
    const auto count = attrs.choice<size_t>("direction", {{"forward", 1}, {"reverse", 1}, {"bidirectional", 2}});
    std::vector<Cell> cells;
    cells.reserve(count);
    for (size_t direction = 0; direction < count; ++direction) cells.emplace_back(attrs, direction, count);
    return cells;
  }

  int64_t direction_count() const { return std::ssize(cells_); }

  UnitBlocks order() const { return r_.constant() ? r_.constant()->order : UnitBlocks(); }

  Matrices pack_w(const StoredTensor& w, Precision precision, WeightMemory memory) const {
    return Matrices::pack_in_order(w, precision, memory, order());
  }

  // One matrix for each direction; two if the candidate gate has a product of its own.
  Matrices pack_r(const StoredTensor& r, Precision precision, WeightMemory memory) const {
    const Shape& shape = r.shape;
    if (shape.rank() != 3 || shape[0] != direction_count() || shape[1] != cells_[0].gates() * shape[2]) {
      fail_operand(kR, "expected recurrent weights of shape [", direction_count(), ", ", cells_[0].gates(),
                   " * H, H], got ", shape);
    }
    if (!cells_[0].resets_first()) {
      // W may be packed at load, and must know the order by then.
      const UnitBlocks blocks =
          memory.is_lasting() ? UnitBlocks::choose(cells_[0].gates(), shape[2], precision) : UnitBlocks();
      return Matrices::pack_in_order(r, precision, memory, blocks);
    }
    Matrices matrices{shape, {}, {}};
    for (int64_t direction = 0; direction < shape[0]; ++direction) {
      matrices.parts.emplace_back(r, direction * shape[1], 2 * shape[2], precision, memory);
      matrices.parts.emplace_back(r, direction * shape[1] + 2 * shape[2], shape[2], precision, memory);
    }
    return matrices;
  }

  template <class T>
  Grid<const T> grid(const T* data, const Sizes& sizes, int64_t width) const {
    return batch_first_ ? Grid<const T>{data, width, sizes.steps * width}
                        : Grid<const T>{data, sizes.batch * width, width};
  }

  static void read_rows(const Call& call, const Sizes& sizes, std::span<BatchRow> rows) {
    const Tensor* lengths = call.optional(kLengths);
    if (lengths && lengths->count() != sizes.batch) {
      fail_operand(kLengths, "expected a length for each of ", sizes.batch, " rows, got shape ", lengths->shape());
    }
    for (int64_t index = 0; index < sizes.batch; ++index) {
      const int64_t length = lengths ? lengths->data<int64_t>()[index] : sizes.steps;
      if (length < 0 || length > sizes.steps) {
        fail_operand(kLengths, "row ", index, " has length ", length, ", expected 0 to ", sizes.steps, " steps");
      }
      rows[index] = {length, index};
    }
    if (lengths) std::ranges::sort(rows, std::greater{}, &BatchRow::length);
  }

  void bind_cells(const Call& call, const Sizes& sizes, const Matrices& r, Directions directions) const {
    const int64_t extra_size = cells_[0].kind() == CellKind::lstm ? 3 * sizes.units : sizes.units;
    const ConstRows extra{optional_floats(call, kExtra, direction_count() * extra_size, "peepholes or bias"),
                          extra_size};
    const size_t parts = cells_[0].resets_first() ? 2 : 1;
    for (size_t index = 0; index < directions.size(); ++index) {
      Direction& d = directions[index];
      d.cell = &cells_[index];
      d.is_reverse = is_reverse_ || index == 1;
      d.units = sizes.units;
      d.blocks = r.order;
      d.r = &r.parts[index * parts];
      d.r_candidate = &r.parts[index * parts + parts - 1];
      d.extra = extra.from(static_cast<int64_t>(index)).data;
    }
  }

  void bind_inputs(const Call& call, const Sizes& sizes, const Matrices* w, Directions directions) const {
    const Tensor& x = call.input(kX);
    const int64_t all_gates = direction_count() * sizes.width;
    if (w && (std::ssize(w->parts) != direction_count() || w->parts[0].columns() != sizes.width)) {
      fail_operand(kW, "expected input weights of shape [", direction_count(), ", ", sizes.width, ", I], got ",
                   w->shape);
    }
    const int64_t features = w ? w->shape.back() : all_gates;
    if (feed_ != Feed::lookup && x.size(2) != features) {
      fail_operand(kX, "a recurrent layer expected ", features, " features, got ", x.size(2), " (shape ", x.shape(),
                   ")");
    }
    const Tensor* mask = call.optional(kMask);
    if (mask && mask->shape() != Shape{x.size(0), x.size(1)}) {
      fail_operand(kMask, "a mask of shape ", mask->shape(), " does not fit steps of shape ", x.shape());
    }
    const ConstRows bias{optional_floats(call, kBias, all_gates, "bias"), sizes.width};
    for (int64_t index = 0; index < direction_count(); ++index) {
      Direction& d = directions[index];
      if (feed_ != Feed::lookup && x.count() > 0)
        d.x = grid(x.data<float>() + (w ? 0 : index * sizes.width), sizes, features);
      d.w = w ? &w->parts[index] : nullptr;
      d.bias = bias.from(index).data;
      if (mask) d.mask = grid(mask->data<Bool>(), sizes, 1);
      d.repeats_masked = repeats_masked_;
    }
  }

  // Returns the ids, checked and counted from the table's start. Padding is never read.
  Tensor bind_ids(Call& call, const Sizes& sizes, std::span<const BatchRow> rows, Directions directions) const {
    if (feed_ != Feed::lookup) return {};
    const Tensor& table = call.input(kW);
    if (table.rank() != 2 || table.size(1) != direction_count() * sizes.width) {
      fail_operand(kW, "expected a table of ", direction_count() * sizes.width, " columns, got shape ", table.shape());
    }
    const int64_t entries = table.size(0);
    const Grid<const int64_t> given = grid(call.input(kX).data<int64_t>(), sizes, 1);
    Tensor ids = call.context.allocate(DType::int64, {sizes.batch, sizes.steps});
    for (const auto [length, row] : rows) {
      for (int64_t step = 0; step < length; ++step) {
        const int64_t id = *given.at(step, row);
        if (id < -entries || id >= entries) {
          fail_operand(kX, "row ", row, ", step ", step, " has id ", id, ", outside a table of ", entries, " entries");
        }
        ids.data<int64_t>()[row * sizes.steps + step] = id < 0 ? id + entries : id;
      }
    }
    for (int64_t index = 0; index < direction_count(); ++index) {
      directions[index].ids = {ids.data<int64_t>(), 1, sizes.steps};
      directions[index].table = {table.data<float>() + (entries > 0 ? index * sizes.width : 0), table.size(1)};
    }
    return ids;
  }

  void bind_states(Call& call, const Sizes& sizes, Directions directions) const {
    const Shape shape{direction_count(), sizes.batch, sizes.units};
    const auto initial = [&](Input input, int64_t direction) -> ConstRows {
      const Tensor* given = call.optional(input);
      if (!given) return {};
      if (given->shape() != shape && given->shape() != Shape{shape[0], 1, shape[2]}) {
        fail_operand(input, "expected an initial state of shape ", shape, ", got ", given->shape());
      }
      return {given->data<float>() + direction * given->size(1) * sizes.units, given->size(1) == 1 ? 0 : sizes.units};
    };
    const auto final = [&](Output output) {
      return Rows{call.wants(output) ? call.output(output, DType::float32, shape).data<float>() : nullptr, sizes.units};
    };
    const Rows final_h = final(kFinalH);
    const Rows final_c = final(kFinalC);
    for (int64_t index = 0; index < direction_count(); ++index) {
      Direction& d = directions[index];
      d.initial_h = initial(kInitialH, index);
      d.initial_c = initial(kInitialC, index);
      d.initial_y = initial(kInitialY, index);
      d.final_h = final_h.from(index * sizes.batch);
      d.final_c = final_c.from(index * sizes.batch);
    }
  }

  void bind_steps(const Call& call, const Sizes& sizes, Directions directions) const {
    const Tensor* save_step = call.optional(kSaveStep);
    const int64_t saved = save_step ? save_step->scalar<int64_t>() : sizes.steps;
    if (saved < 0) fail_operand(kSaveStep, "cannot save the state after step ", saved);
    std::array<int64_t, 2> kept{0, sizes.steps};
    if (const Tensor* keep = call.optional(kKeep)) {
      if (keep->count() != 2) fail_operand(kKeep, "expected a first and a last step, got shape ", keep->shape());
      std::copy_n(keep->data<int64_t>(), 2, kept.begin());
      if (kept[0] < 0 || kept[0] > kept[1] || kept[1] > sizes.steps) {
        fail_operand(kKeep, "cannot keep steps ", kept[0], " to ", kept[1], " of ", sizes.steps);
      }
    }
    if (!wants_y_) kept = {0, 0};
    const bool wants_state = call.wants(kFinalH) || call.wants(kFinalC);
    for (Direction& d : directions) {
      d.first_kept = kept[0];
      d.last_kept = kept[1];
      d.first_step = d.is_reverse && !wants_state ? kept[0] : 0;
      d.last_step = d.is_reverse ? sizes.steps : std::max(kept[1], wants_state ? saved : 0);
      d.saved_step = d.is_reverse ? -1 : saved;
    }
  }

  // Returns the second direction's output, if that has yet to be merged into the first's.
  Tensor bind_y(Call& call, const Sizes& sizes, Directions directions) const {
    if (!wants_y_) return {};
    Shape shape;
    for (const char axis : y_layout_) {
      shape.push_back(axis == 't'   ? directions[0].last_kept - directions[0].first_kept
                      : axis == 'b' ? sizes.batch
                                    : direction_count());
    }
    shape.push_back(merge_ == Merge::concat ? direction_count() * sizes.units : sizes.units);
    Tensor& y = call.output(kY, DType::float32, shape);
    if (y.count() == 0) return {};
    const auto stride = [&](char axis) {
      return shape.count(static_cast<int>(y_layout_.find(axis)) + 1, shape.rank());
    };
    directions[0].y = {y.data<float>(), stride('t'), stride('b')};
    if (directions.size() == 1) return {};
    directions[1].y = directions[0].y;
    if (merge_ == Merge::none || merge_ == Merge::concat) {
      directions[1].y.data += merge_ == Merge::none ? stride('d') : sizes.units;
      return {};
    }
    Tensor unmerged = call.context.allocate(DType::float32, shape);
    directions[1].y.data = unmerged.data<float>();
    return unmerged;
  }

  void merge(const Tensor& other, float* y) const {
    if (merge_ == Merge::mul) return kernels().cells.multiply_add(y, other.data<float>(), nullptr, y, other.count());
    kernels().cells.add_scaled(other.data<float>(), merge_ == Merge::ave ? 0.5F : 1.0F, y, other.count());
  }

  std::vector<Cell> cells_;  // one for each direction
  bool is_reverse_;
  Feed feed_;
  Merge merge_;
  bool batch_first_;
  bool repeats_masked_;
  bool wants_y_;
  std::string y_layout_;
  Weights<Matrices> r_;
  std::optional<Weights<Matrices>> w_;
};

}  // namespace

std::unique_ptr<const Op> make_recurrent(NodeSpec& spec) { return make_op<Recurrent>(spec); }

}  // namespace brnn
