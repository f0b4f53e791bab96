/* brnn_rt: a CPU runtime for bidirectional recurrent networks.
 *
 * Errors. A function that can fail returns a status, and brnn_last_error() then names the cause. Nothing aborts.
 * Ownership. What a function hands back through a pointer to a pointer is the caller's, to be given to the matching
 * _free function; these accept NULL. Every other pointer that is returned is borrowed from the object that was asked,
 * and arguments are borrowed only for the call.
 * Threads. Any number of threads may use one model at once. It may be used, and freed, in a child after fork().
 */
#ifndef BRNN_RT_H
#define BRNN_RT_H

#include <stddef.h>
#include <stdint.h>

#if defined(__GNUC__)
#define BRNN_API __attribute__((visibility("default")))
#else
#define BRNN_API
#endif

#ifdef __cplusplus
extern "C" {
#endif

#define BRNN_MAX_RANK 8

typedef enum brnn_status {
  BRNN_OK = 0,
  BRNN_MODEL_ERROR = 1, /* the file is missing, damaged or too new */
  BRNN_INPUT_ERROR = 2, /* the call's arguments are wrong, or past a limit */
  BRNN_OUT_OF_MEMORY = 3,
  BRNN_INTERRUPTED = 4,
  BRNN_INTERNAL_ERROR = 5
} brnn_status;

/* Inputs and outputs of every float type are float32 here, and those of every integer type int64. A bool is a byte. */
typedef enum brnn_dtype { BRNN_FLOAT32 = 0, BRNN_INT64 = 1, BRNN_BOOL = 2 } brnn_dtype;

typedef enum brnn_precision { BRNN_AS_STORED = 0, BRNN_FP32 = 1, BRNN_INT16 = 2, BRNN_INT8 = 3 } brnn_precision;

/* A view of a dense, row-major array. It owns nothing. */
typedef struct brnn_tensor {
  const void* data;
  brnn_dtype dtype;
  int32_t rank;
  int64_t shape[BRNN_MAX_RANK];
} brnn_tensor;

/* An input or output as the model declares it. An unknown rank or size is -1. */
typedef struct brnn_port {
  const char* name;
  brnn_dtype dtype;
  int32_t rank;
  int64_t shape[BRNN_MAX_RANK];
  int32_t time_axis; /* in a stream; -1 if it has none, or the model cannot stream */
} brnn_port;

/* ---- The library ---- */

BRNN_API const char* brnn_version(void);

/* The message of this thread's last failure, valid until its next. */
BRNN_API const char* brnn_last_error(void);

/* The instruction set in use: the best that the CPU has, or the one named by the environment variable BRNN_ISA. */
BRNN_API brnn_status brnn_isa(const char** name);

/* The instruction sets that this build can run on this CPU, best first. NULL past the last. */
BRNN_API const char* brnn_available_isa(size_t index);

/* ---- Models ---- */

typedef struct brnn_model brnn_model;

/* Zero in any field means its default. */
typedef struct brnn_options {
  int32_t threads;
  brnn_precision precision;
  int64_t max_tensor_bytes; /* 4 GiB, or 64 times the call's inputs if that is more */
  int64_t max_loop_trips;   /* 10,000,000, over all the loops of a call */
  int32_t max_graph_depth;  /* 32 */
  /* Asked about every 20 ms of a long call, on the calling thread. Non-zero ends the call with BRNN_INTERRUPTED. */
  int (*should_stop)(void* user_data);
  void* user_data;
} brnn_options;

/* Options may be NULL. The model keeps nothing of the file or the bytes; `name` stands for them in messages. */
BRNN_API brnn_status brnn_model_load(const char* path, const brnn_options* options, brnn_model** model);
BRNN_API brnn_status brnn_model_load_memory(const void* bytes, size_t size, const char* name,
                                            const brnn_options* options, brnn_model** model);
/* No call may be running on the model. */
BRNN_API void brnn_model_free(brnn_model* model);

BRNN_API size_t brnn_model_input_count(const brnn_model* model);
BRNN_API size_t brnn_model_output_count(const brnn_model* model);
/* NULL past the last. */
BRNN_API const brnn_port* brnn_model_input(const brnn_model* model, size_t index);
BRNN_API const brnn_port* brnn_model_output(const brnn_model* model, size_t index);
BRNN_API int32_t brnn_model_threads(const brnn_model* model);
BRNN_API brnn_precision brnn_model_precision(const brnn_model* model);
/* The file's program as JSON, labels and other metadata included (docs/format.md). */
BRNN_API const char* brnn_model_program(const brnn_model* model);

/* ---- Running ---- */

typedef struct brnn_result brnn_result;

/* Inputs are in the model's order. The result may outlive the model and the inputs. */
BRNN_API brnn_status brnn_run(const brnn_model* model, const brnn_tensor* inputs, size_t input_count,
                              brnn_result** result);
BRNN_API size_t brnn_result_count(const brnn_result* result);
/* NULL past the last. No two outputs share memory, and the caller may write to it. */
BRNN_API const brnn_tensor* brnn_result_output(const brnn_result* result, size_t index);
BRNN_API void brnn_result_free(brnn_result* result);

/* Runs sequences of any lengths together. `inputs` holds `input_count` tensors for one sequence after another, and the
 * result holds their outputs likewise. Each is what brnn_run gives for that sequence alone. */
BRNN_API brnn_status brnn_run_many(const brnn_model* model, const brnn_tensor* inputs, size_t input_count,
                                   size_t sequence_count, brnn_result** result);

/* ---- Streams (docs/streaming.md) ----
 *
 * A stream serves one thread at a time: a call on a stream that is in use fails. A call that fails leaves the stream
 * as it was. A stream may outlive its model. Once under way, a push allocates no memory. */

typedef struct brnn_stream brnn_stream;

/* As a window's history: the forward state is carried from chunk to chunk. */
#define BRNN_CARRY_STATE (-1)
/* As a tensor's rank: the input is left out. */
#define BRNN_ABSENT (-1)

/* In steps of the recurrent layers. */
typedef struct brnn_window {
  int64_t chunk;
  int64_t lookahead;
  int64_t history; /* or BRNN_CARRY_STATE */
  int32_t blend;   /* non-zero averages overlapping windows, and needs a history */
} brnn_window;

/* The longest that a frame waits, from its first sample to the end of the push that gives it. */
typedef struct brnn_latency {
  int64_t stride; /* input samples for each step */
  int64_t steps;
  int64_t samples;
} brnn_latency;

/* Fails, and says why, if the model cannot stream. */
BRNN_API brnn_status brnn_stream_create(const brnn_model* model, const brnn_window* window, brnn_stream** stream);
/* No call may be running on the stream. */
BRNN_API void brnn_stream_free(brnn_stream* stream);
BRNN_API brnn_latency brnn_stream_latency(const brnn_stream* stream);

/* Blocks are in the order of the model's inputs, with a time axis of any length. An input without time is read at the
 * start of a sequence, and may be left out later: as BRNN_ABSENT, or by a lower count. An initial state that is left
 * out at the start is zero. The outputs are the frames that became final, maybe none. */
BRNN_API brnn_status brnn_stream_push(brnn_stream* stream, const brnn_tensor* blocks, size_t block_count);
/* Pushes to several streams of one model in one batched step. `blocks` holds `block_count` for each in turn. */
BRNN_API brnn_status brnn_stream_push_many(brnn_stream* const* streams, size_t stream_count, const brnn_tensor* blocks,
                                           size_t block_count);
/* The outputs are those that a flush would give, but the sequence goes on. */
BRNN_API brnn_status brnn_stream_peek(brnn_stream* stream);
/* The outputs are all the remaining frames, and the stream is ready for a new sequence. */
BRNN_API brnn_status brnn_stream_flush(brnn_stream* stream);
/* The model's output `index` from the last push, peek or flush, valid until the next call that can fail on this stream.
 * NULL for an output with no time axis. */
BRNN_API const brnn_tensor* brnn_stream_output(const brnn_stream* stream, size_t index);
/* Drops the sequence. */
BRNN_API brnn_status brnn_stream_reset(brnn_stream* stream);
/* The sequence so far, as bytes that are valid until the stream's next save. */
BRNN_API brnn_status brnn_stream_save(brnn_stream* stream, const void** bytes, size_t* size);
/* Takes the bytes of any stream with the same model file, precision and window, from another process too. */
BRNN_API brnn_status brnn_stream_restore(brnn_stream* stream, const void* bytes, size_t size);

/* ---- Decoders ----
 *
 * They need no model, write to the caller's memory, and may be called from any thread. */

/* Log-probabilities are logits. Detection takes a frame for probabilities if none is negative and they sum to 1. */
typedef enum brnn_score_kind { BRNN_DETECT_SCORES = 0, BRNN_PROBABILITIES = 1, BRNN_LOGITS = 2 } brnn_score_kind;

typedef struct brnn_ctc_scores {
  const float* data; /* [frames, classes] */
  int64_t frames;
  int64_t classes;
  int64_t blank; /* -1 is the last class */
  brnn_score_kind kind;
} brnn_ctc_scores;

typedef struct brnn_symbol {
  int64_t id;
  int64_t frame;    /* where it starts */
  float confidence; /* its probability in that frame */
} brnn_symbol;

typedef struct brnn_hypothesis {
  const brnn_symbol* symbols;
  size_t count;
  double log_probability;
} brnn_hypothesis;

/* Where greedy decoding stands in a stream. Zeros at its start. */
typedef struct brnn_ctc_position {
  int64_t frame;
  int64_t last_id;
} brnn_ctc_position;

/* Each frame's best class, without repeats and blanks. `symbols` has room for one in each frame. With a `position`,
 * the scores go on from an earlier call's, and only the new symbols are given; it may be NULL. */
BRNN_API brnn_status brnn_ctc_greedy(const brnn_ctc_scores* scores, brnn_ctc_position* position, brnn_symbol* symbols,
                                     brnn_hypothesis* hypothesis);
/* Prefix beam search. It gives `count` hypotheses, best first and at most `n_best`. `symbols` has room for
 * n_best * frames. */
BRNN_API brnn_status brnn_ctc_beam(const brnn_ctc_scores* scores, int64_t beam_width, int64_t n_best,
                                   brnn_symbol* symbols, brnn_hypothesis* hypotheses, size_t* count);

/* A linear-chain conditional random field. A score of minus infinity forbids. */
typedef struct brnn_crf {
  int64_t tags;
  const float* transitions; /* [tags, tags]: from a row's tag to a column's */
  const float* start;       /* [tags], or NULL */
  const float* end;         /* [tags], or NULL */
} brnn_crf;

/* The best tag for each row of [steps, tags] emissions, and the score of that path. */
BRNN_API brnn_status brnn_viterbi(const brnn_crf* crf, const float* emissions, int64_t steps, int64_t* tags,
                                  double* score);

/* ---- For tools ---- */

typedef struct brnn_node_cost {
  double seconds;
  double multiply_adds;
} brnn_node_cost;

/* Runs once, and adds each node's cost to `costs`, which has an entry for every node of the program's main graph. */
BRNN_API brnn_status brnn_profile(const brnn_model* model, const brnn_tensor* inputs, size_t input_count,
                                  brnn_node_cost* costs, size_t node_count);

/* Quantises a matrix as loading does. `values` takes rows * columns int16 or int8 numbers, `scales` one for each row.
 */
BRNN_API brnn_status brnn_quantise(const float* weights, int64_t rows, int64_t columns, brnn_precision precision,
                                   void* values, float* scales);

/* Measures the multiply-adds per second of one core, with no wait for memory. Takes about 50 ms. */
BRNN_API brnn_status brnn_measure_peak(brnn_precision precision, double* multiply_adds_per_second);

#ifdef __cplusplus
}
#endif

#endif /* BRNN_RT_H */
