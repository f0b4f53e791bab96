/* Streams raw float32 frames from standard input through a model, and prints each answer as soon as it is final.
 *
 *   live MODEL.brnn CHUNK LOOKAHEAD [BLANK] < frames.f32
 *
 * The model has one input, in which only time and the batch are open. A frame is all the values of one time step, such
 * as a column of pixels or one audio sample. The first output must end in [time, classes]. Each line that is printed is
 * a frame's number and a class: where the best class changes or, given the CTC blank, where a symbol starts.
 */
#include <brnn_rt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct {
  int is_ctc;
  int64_t blank;
  brnn_ctc_position position;
} Reader;

static void fail(const char* message) {
  fprintf(stderr, "live: %s\n", message);
  exit(2);
}

static void check(brnn_status status) {
  if (status != BRNN_OK) fail(brnn_last_error());
}

static void* allocate(int64_t count, size_t size) {
  void* memory = calloc((size_t)count + 1, size);
  if (!memory) fail("out of memory");
  return memory;
}

static int64_t parse(const char* text) {
  char* end = NULL;
  const int64_t number = strtoll(text, &end, 10);
  if (end == text || *end) fail("CHUNK, LOOKAHEAD and BLANK are whole numbers");
  return number;
}

static int64_t product(const int64_t* sizes, int begin, int end) {
  int64_t count = 1;
  for (int axis = begin; axis < end; ++axis) count *= sizes[axis];
  return count;
}

static void print_symbols(Reader* reader, const float* data, int64_t frames, int64_t classes) {
  const brnn_ctc_scores scores = {data, frames, classes, reader->blank, BRNN_DETECT_SCORES};
  brnn_symbol* symbols = allocate(frames, sizeof *symbols);
  brnn_hypothesis reading;
  check(brnn_ctc_greedy(&scores, &reader->position, symbols, &reading));
  for (size_t index = 0; index < reading.count; ++index) {
    printf("%" PRId64 " %" PRId64 "\n", symbols[index].frame, symbols[index].id);
  }
  free(symbols);
}

static void print_changes(brnn_ctc_position* position, const float* scores, int64_t frames, int64_t classes) {
  for (int64_t frame = 0; frame < frames; ++frame, ++position->frame, scores += classes) {
    int64_t best = 0;
    for (int64_t id = 1; id < classes; ++id) best = scores[id] > scores[best] ? id : best;
    if (position->frame == 0 || best != position->last_id) printf("%" PRId64 " %" PRId64 "\n", position->frame, best);
    position->last_id = best;
  }
}

static void print_new_frames(Reader* reader, const brnn_stream* stream) {
  const brnn_tensor* scores = brnn_stream_output(stream, 0);
  if (!scores || scores->dtype != BRNN_FLOAT32 || scores->rank < 2) fail("the first output is not scores over time");
  const int64_t frames = product(scores->shape, 0, scores->rank - 1);
  const int64_t classes = scores->shape[scores->rank - 1];
  if (reader->is_ctc) {
    print_symbols(reader, scores->data, frames, classes);
  } else {
    print_changes(&reader->position, scores->data, frames, classes);
  }
  fflush(stdout);
}

/* The shape of one frame: each open axis has size 1. */
static brnn_tensor one_frame(const brnn_model* model) {
  if (brnn_model_input_count(model) != 1) fail("the model must have one input");
  const brnn_port* input = brnn_model_input(model, 0);
  brnn_tensor frame = {NULL, BRNN_FLOAT32, input->rank, {0}};
  for (int axis = 0; axis < input->rank; ++axis) {
    frame.shape[axis] = input->shape[axis] < 0 ? 1 : input->shape[axis];
  }
  if (input->rank < 1) fail("the model does not declare its input's shape");
  return frame;
}

int main(int count, char** arguments) {
  if (count != 4 && count != 5) fail("usage: live MODEL.brnn CHUNK LOOKAHEAD [BLANK] < frames.f32");
  const brnn_window window = {parse(arguments[2]), parse(arguments[3]), BRNN_CARRY_STATE, 0};
  Reader reader = {count == 5, count == 5 ? parse(arguments[4]) : 0, {0, 0}};

  brnn_model* model = NULL;
  brnn_stream* stream = NULL;
  const char* isa = NULL;
  check(brnn_isa(&isa));
  check(brnn_model_load(arguments[1], NULL, &model));
  check(brnn_stream_create(model, &window, &stream));
  const brnn_latency latency = brnn_stream_latency(stream);
  fprintf(stderr, "brnn_rt %s on %s; an answer waits for at most %" PRId64 " frames\n", brnn_version(), isa,
          latency.samples);

  /* A block may have any length. Frame by frame, no answer waits for a block to fill, and no layout needs a copy. */
  brnn_tensor frame = one_frame(model);
  const size_t bytes = (size_t)product(frame.shape, 0, frame.rank) * sizeof(float);
  float* values = allocate((int64_t)bytes, 1);
  frame.data = values;
  size_t got = 0;
  while ((got = fread(values, 1, bytes, stdin)) == bytes && got) {
    check(brnn_stream_push(stream, &frame, 1));
    print_new_frames(&reader, stream);
  }
  check(brnn_stream_flush(stream));
  print_new_frames(&reader, stream);
  if (got || ferror(stdin)) fail("the input ends in the middle of a frame");

  free(values);
  brnn_stream_free(stream);
  brnn_model_free(model);
  return 0;
}
