// A snapshot is a run of int64 numbers and tensors, the last of them its CRC-32.
#include "stream/snapshot.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "base/crc32.h"

namespace brnn::stream {
namespace {

constexpr int64_t kMagic = 0x3153'4E4E'5242;  // "BRNNS1"

std::array<int64_t, 2> model_numbers(const Model& model, const Plan& plan) {
  return {plan.checksum, static_cast<int64_t>(model.precision())};
}

std::array<int64_t, 5> window_numbers(const Window& window) {
  return {window.chunk, window.lookahead, window.history, window.carries_state, window.blend};
}

class Writer {
 public:
  void numbers(std::span<const int64_t> values) { add(std::as_bytes(values)); }
  void number(int64_t value) { numbers({&value, 1}); }

  void tensor(const Tensor* tensor) {
    number(tensor != nullptr);
    if (!tensor) return;
    number(static_cast<int64_t>(tensor->dtype()));
    number(tensor->rank());
    numbers({tensor->shape().begin(), tensor->shape().end()});
    add({tensor->bytes(), static_cast<size_t>(tensor->byte_count())});
  }

  void frames(Context& context, const FrameBuffer& buffer) {
    const bool is_started = buffer.range().end > 0;
    const Tensor held = is_started ? buffer.read(context, buffer.range()) : Tensor();
    number(buffer.range().begin);
    tensor(is_started ? &held : nullptr);
  }

  std::vector<std::byte> finish() {
    number(crc32(bytes_));
    return std::move(bytes_);
  }

 private:
  void add(std::span<const std::byte> bytes) { std::ranges::copy(bytes, std::back_inserter(bytes_)); }

  std::vector<std::byte> bytes_;
};

class Reader {
 public:
  explicit Reader(std::span<const std::byte> bytes) : rest_(bytes) {
    if (bytes.size() < 2 * sizeof(int64_t) || number() != kMagic) fail_input("these bytes are no saved stream");
    rest_ = bytes.last(sizeof(int64_t));
    const std::span content = bytes.first(bytes.size() - sizeof(int64_t));
    expect(number() == crc32(content));
    rest_ = content.subspan(sizeof(int64_t));
  }

  int64_t number() {
    int64_t value = 0;
    std::ranges::copy(take(sizeof value), reinterpret_cast<std::byte*>(&value));
    return value;
  }
  int64_t count(int64_t most = kMaxElements) {
    const int64_t value = number();
    expect(value >= 0 && value <= most);
    return value;
  }
  bool has(std::span<const int64_t> values) {
    return std::ranges::all_of(values, [&](int64_t value) { return number() == value; });
  }

  std::optional<Tensor> tensor() {
    if (count(1) == 0) return std::nullopt;
    const auto dtype = static_cast<DType>(count(static_cast<int64_t>(DType::boolean)));
    Shape shape;
    for (int64_t rank = count(kMaxRank); rank > 0; --rank) shape.push_back(count());
    const std::span bytes = take(static_cast<size_t>(shape.checked_count() * size_of(dtype)));
    Tensor tensor(dtype, shape, Buffer(std::ssize(bytes)));
    std::ranges::copy(bytes, tensor.bytes());
    return tensor;
  }

  void frames(FrameBuffer& buffer, int axis) {
    const int64_t first = count();
    if (std::optional<Tensor> held = tensor()) {
      expect(axis < held->rank());
      buffer.adopt(std::move(*held), axis, first);
    }
  }

  static void expect(bool condition) {
    if (!condition) fail_input("the saved stream is damaged");
  }

 private:
  std::span<const std::byte> take(size_t size) {
    expect(size <= rest_.size());
    return std::exchange(rest_, rest_.subspan(size)).first(size);
  }

  std::span<const std::byte> rest_;
};

}  // namespace

std::vector<std::byte> write_snapshot(const Model& model, const Plan& plan, const Window& window,
                                      const Sequence& sequence) {
  Writer writer;
  writer.number(kMagic);
  writer.numbers(model_numbers(model, plan));
  writer.numbers(window_numbers(window));
  writer.number(sequence.samples);
  if (sequence.samples == 0) return writer.finish();

  const Model::Lease lease(model);
  Context context(lease.workspace(), model.pool(), model.settings());
  writer.number(sequence.next_window);
  for (const std::optional<Tensor>& input : sequence.setup->inputs) writer.tensor(input ? &*input : nullptr);
  for (const Tensor& state : sequence.states) writer.tensor(state.rank() > 0 ? &state : nullptr);
  for (const FrameBuffer& track : sequence.tracks) writer.frames(context, track);
  for (const FrameBuffer& sum : sequence.sums) writer.frames(context, sum);
  return writer.finish();
}

Sequence read_snapshot(const Model& model, const Plan& plan, const Window& window, std::span<const std::byte> bytes) {
  Reader reader(bytes);
  if (!reader.has(model_numbers(model, plan))) fail_input("the stream was saved with another model or precision");
  if (!reader.has(window_numbers(window))) {
    fail_input("the stream was saved with another chunk, lookahead, history or blend");
  }
  Sequence sequence(plan);
  sequence.samples = reader.count();
  if (sequence.samples == 0) return sequence;

  sequence.next_window = reader.count();
  std::vector<std::optional<Tensor>> inputs(plan.inputs.size());
  std::ranges::generate(inputs, [&] { return reader.tensor(); });
  count_samples(model, plan, inputs);
  const Model::Lease lease(model);
  Context context(lease.workspace(), model.pool(), model.settings());
  sequence.setup = std::make_shared<const Setup>(context, model, plan, inputs);
  for (Tensor& state : sequence.states) state = reader.tensor().value_or(Tensor());
  for (size_t track = 0; track < plan.tracks.size(); ++track) {
    reader.frames(sequence.tracks[track], plan.tracks[track].axis);
  }
  for (size_t output = 0; output < plan.outputs.size(); ++output) {
    reader.frames(sequence.sums[output], plan.tracks[plan.outputs[output].track].axis);
  }
  Reader::expect(sequence.tracks[0].range().end == sequence.samples);
  return sequence;
}

}  // namespace brnn::stream
