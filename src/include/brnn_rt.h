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
