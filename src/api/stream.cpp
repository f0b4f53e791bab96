#include "stream/stream.h"

#include <algorithm>
#include <atomic>

#include "api/handles.h"

using namespace brnn;       // NOLINT(google-build-using-namespace)
using namespace brnn::api;  // NOLINT(google-build-using-namespace)

struct brnn_stream {
  brnn_stream(std::shared_ptr<const Loaded> source, const stream::Window& window)
      : loaded(std::move(source)),
        stream(loaded->model, loaded->plan, window),
        views(loaded->model.outputs().size(), kAbsent) {}

  void describe_results() {
    for (size_t index = 0; index < stream.results().size(); ++index) {
      views[loaded->plan.outputs[index].port] = describe(stream.results()[index]);
    }
  }

  static constexpr brnn_tensor kAbsent{nullptr, BRNN_FLOAT32, BRNN_ABSENT, {}};

  std::shared_ptr<const Loaded> loaded;
  stream::Stream stream;
  std::vector<brnn_tensor> views;
  std::vector<std::byte> saved;
  // The arguments of a push that this stream leads, kept so that a steady push allocates nothing.
  std::vector<stream::Stream*> members;
  std::vector<std::optional<Tensor>> blocks;
  std::atomic<bool> is_busy{false};
};

namespace {

// Has the streams to itself while it lives.
class Claim {
 public:
  explicit Claim(std::span<brnn_stream* const> streams) {
    for (const brnn_stream* stream : streams) required(stream, "stream");
    for (size_t count = 0; count < streams.size(); held_ = streams.first(++count)) {
      if (!streams[count]->is_busy.exchange(true, std::memory_order_acquire)) continue;
      const auto twin = std::ranges::find(held_, streams[count]);
      release();
      if (twin != held_.end()) fail_input("streams ", twin - held_.begin(), " and ", count, " are the same stream");
      fail_input("the stream is in use by another call; a stream serves one thread at a time");
    }
  }
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() { release(); }

 private:
  void release() {
    for (brnn_stream* stream : held_) stream->is_busy.store(false, std::memory_order_release);
  }

  std::span<brnn_stream* const> held_;
};

brnn_status with_claim(brnn_stream* stream, FunctionRef<void()> action) {
  return guarded([&] {
    const Claim claim({&stream, 1});
    action();
  });
}

void push(std::span<brnn_stream* const> streams, const brnn_tensor* blocks, size_t count) {
  const Claim claim(streams);
  brnn_stream& leader = *streams[0];
  const Model& model = leader.loaded->model;
  if (count > model.inputs().size()) model.check_input_count(count);
  leader.members.clear();
  leader.blocks.clear();
  for (brnn_stream* stream : streams) {
    const size_t number = leader.members.size();
    if (stream->loaded != leader.loaded) fail_input("stream ", number, " belongs to another model than stream 0");
    leader.members.push_back(&stream->stream);
    for (size_t input = 0; input < model.inputs().size(); ++input) {
      const brnn_tensor& block =
          input < count ? (&required(blocks, "blocks"))[number * count + input] : brnn_stream::kAbsent;
      leader.blocks.emplace_back();
      if (block.rank != BRNN_ABSENT) leader.blocks.back() = borrow(block, model.inputs()[input].name);
    }
  }
  stream::Stream::push(leader.members, leader.blocks);
  for (brnn_stream* stream : streams) stream->describe_results();
}

}  // namespace

brnn_status brnn_stream_create(const brnn_model* model, const brnn_window* window, brnn_stream** stream) {
  return guarded([&] {
    required(stream, "stream") = nullptr;
    const auto& [chunk, lookahead, history, blend] = required(window, "window");
    const bool carries = history == BRNN_CARRY_STATE;
    *stream = new brnn_stream(required(model, "model").loaded,
                              {chunk, lookahead, carries ? 0 : history, carries, blend != 0});
  });
}

void brnn_stream_free(brnn_stream* stream) { delete stream; }

brnn_latency brnn_stream_latency(const brnn_stream* stream) {
  if (!stream) return {};
  const auto& [stride, steps, samples] = stream->stream.latency();
  return {stride, steps, samples};
}

brnn_status brnn_stream_push(brnn_stream* stream, const brnn_tensor* blocks, size_t block_count) {
  return guarded([&] { push({&stream, 1}, blocks, block_count); });
}

brnn_status brnn_stream_push_many(brnn_stream* const* streams, size_t stream_count, const brnn_tensor* blocks,
                                  size_t block_count) {
  return guarded([&] {
    if (stream_count > 0) push({&required(streams, "streams"), stream_count}, blocks, block_count);
  });
}

brnn_status brnn_stream_peek(brnn_stream* stream) {
  return with_claim(stream, [&] {
    stream->stream.peek();
    stream->describe_results();
  });
}

brnn_status brnn_stream_flush(brnn_stream* stream) {
  return with_claim(stream, [&] {
    stream->stream.flush();
    stream->describe_results();
  });
}

const brnn_tensor* brnn_stream_output(const brnn_stream* stream, size_t index) {
  const bool is_there = stream && index < stream->views.size() && stream->views[index].rank != BRNN_ABSENT;
  return is_there ? &stream->views[index] : nullptr;
}

brnn_status brnn_stream_reset(brnn_stream* stream) {
  return with_claim(stream, [&] { stream->stream.reset(); });
}

brnn_status brnn_stream_save(brnn_stream* stream, const void** bytes, size_t* size) {
  return with_claim(stream, [&] {
    stream->saved = stream->stream.save();
    required(bytes, "bytes") = stream->saved.data();
    required(size, "size") = stream->saved.size();
  });
}

brnn_status brnn_stream_restore(brnn_stream* stream, const void* bytes, size_t size) {
  return with_claim(stream,
                    [&] { stream->stream.restore({&required(static_cast<const std::byte*>(bytes), "bytes"), size}); });
}
