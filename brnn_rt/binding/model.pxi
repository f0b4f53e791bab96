import os
import sys

cdef extern from "Python.h":
    int check_signals "PyErr_CheckSignals"()
    unsigned long PyThread_get_thread_ident() nogil

cdef extern from "brnn_rt.h" nogil:
    ctypedef struct brnn_model

    ctypedef struct brnn_port:
        brnn_dtype dtype
        int32_t time_axis

    ctypedef struct brnn_options:
        int32_t threads
        brnn_precision precision
        int64_t max_tensor_bytes
        int64_t max_loop_trips
        int32_t max_graph_depth
        int (*should_stop)(void*) noexcept nogil
        void* user_data

    ctypedef struct brnn_node_cost:
        double seconds
        double multiply_adds

    brnn_status brnn_model_load_memory(const void*, size_t, const char*, const brnn_options*, brnn_model**)
    void brnn_model_free(brnn_model*)
    const brnn_port* brnn_model_input(const brnn_model*, size_t)
    const brnn_port* brnn_model_output(const brnn_model*, size_t)
    int32_t brnn_model_threads(const brnn_model*)
    brnn_precision brnn_model_precision(const brnn_model*)
    const char* brnn_model_program(const brnn_model*)
    brnn_status brnn_run(const brnn_model*, const brnn_tensor*, size_t, brnn_result**)
    brnn_status brnn_run_many(const brnn_model*, const brnn_tensor*, size_t, size_t, brnn_result**)
    brnn_status brnn_profile(const brnn_model*, const brnn_tensor*, size_t, brnn_node_cost*, size_t)

# Until `threading` is imported, which takes a millisecond, it has started no other thread.
cdef unsigned long main_thread = (
    sys.modules["threading"].main_thread().ident if "threading" in sys.modules else PyThread_get_thread_ident()
)


def _become_main_thread():
    global main_thread
    main_thread = PyThread_get_thread_ident()


os.register_at_fork(after_in_child=_become_main_thread)


cdef int signal_raised(void* unused) noexcept nogil:
    # Only the main thread handles signals, so the others need not wait for the GIL.
    if PyThread_get_thread_ident() != main_thread:
        return 0
    with gil:
        return check_signals()


cdef class Model:
    cdef brnn_model* handle
    cdef tuple input_codecs
    cdef tuple output_codecs

    def __init__(self, cnp.ndarray content, str name, int threads, precision, int64_t max_tensor_bytes,
                 int64_t max_loop_trips, int max_graph_depth):
        if self.handle:
            raise InputError("this model is loaded already")
        cdef brnn_options options = brnn_options(
            threads, precision_code(precision), max_tensor_bytes, max_loop_trips, max_graph_depth, signal_raised, NULL
        )
        label = name.encode("utf-8", "backslashreplace")
        cdef const char* label_text = label
        cdef const void* data = cnp.PyArray_DATA(content)
        cdef size_t size = len(content)
        cdef brnn_status status
        with nogil:
            status = brnn_model_load_memory(data, size, label_text, &options, &self.handle)
        check(status)

    def __dealloc__(self):
        brnn_model_free(self.handle)

    def _declare(self, inputs, outputs):
        self.input_codecs = tuple(
            PortCodec(port.name, port.dtype.name, brnn_model_input(self.handle, index).dtype)
            for index, port in enumerate(inputs)
        )
        self.output_codecs = tuple(
            PortCodec(port.name, port.dtype.name, brnn_model_output(self.handle, index).dtype)
            for index, port in enumerate(outputs)
        )

    @property
    def threads(self):
        return brnn_model_threads(self.handle)

    @property
    def precision(self):
        return PRECISIONS[<int>brnn_model_precision(self.handle)]

    def _program_json(self):
        return <bytes>brnn_model_program(self.handle)

    cdef list borrow_inputs(self, values, vector[brnn_tensor]& views):
        """Appends views of one set of inputs, and returns the arrays that must outlive them."""
        cdef Py_ssize_t count = len(values)
        cdef size_t first = views.size()
        views.resize(first + count)
        if count != len(self.input_codecs):
            return []  # the core names what it expected
        return [
            (<PortCodec>self.input_codecs[index]).borrow(values[index], &views[first + index]) for index in range(count)
        ]

    cpdef list _run(self, values):
        cdef vector[brnn_tensor] views
        cdef brnn_result* result
        cdef brnn_status status
        arrays = self.borrow_inputs(values, views)
        with nogil:
            status = brnn_run(self.handle, views.data(), views.size(), &result)
        check(status)
        return take_result(result, self.output_codecs)

    def __call__(self, *values):
        cdef list outputs = Model._run(self, values)
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def _checked(self, values):
        """The inputs as arrays of the core's types."""
        cdef vector[brnn_tensor] views
        return self.borrow_inputs(values, views)

    def _run_many(self, list sequences):
        """The outputs of one sequence after another."""
        cdef vector[brnn_tensor] views
        cdef size_t input_count = len(self.input_codecs)
        cdef size_t count = len(sequences)
        cdef brnn_result* result
        cdef brnn_status status
        arrays = []
        for values in sequences:
            try:
                if len(values) != len(self.input_codecs):
                    names = [(<PortCodec>codec).name for codec in self.input_codecs]
                    raise InputError(f"expected a tuple or a dict with the inputs {names}, got {len(values)}")
                arrays.append(self.borrow_inputs(values, views))
            except InputError as error:
                raise InputError(f"sequence {len(arrays)}: {error}") from None
        with nogil:
            status = brnn_run_many(self.handle, views.data(), input_count, count, &result)
        check(status)
        return take_result(result, self.output_codecs)

    def _profile(self, values, size_t node_count):
        cdef vector[brnn_tensor] views
        cdef vector[brnn_node_cost] costs = vector[brnn_node_cost](node_count)
        cdef brnn_status status
        arrays = self.borrow_inputs(values, views)
        with nogil:
            status = brnn_profile(self.handle, views.data(), views.size(), costs.data(), node_count)
        check(status)
        return [(cost.seconds, cost.multiply_adds) for cost in costs]
