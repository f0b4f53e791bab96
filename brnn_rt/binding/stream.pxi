cdef extern from "brnn_rt.h" nogil:
    enum: BRNN_ABSENT

    ctypedef struct brnn_stream

    ctypedef struct brnn_window:
        int64_t chunk
        int64_t lookahead
        int64_t history
        int32_t blend

    ctypedef struct brnn_latency:
        int64_t stride
        int64_t steps
        int64_t samples

    brnn_status brnn_stream_create(const brnn_model*, const brnn_window*, brnn_stream**)
    void brnn_stream_free(brnn_stream*)
    brnn_latency brnn_stream_latency(const brnn_stream*)
    brnn_status brnn_stream_push_many(brnn_stream**, size_t, const brnn_tensor*, size_t)
    brnn_status brnn_stream_peek(brnn_stream*)
    brnn_status brnn_stream_flush(brnn_stream*)
    const brnn_tensor* brnn_stream_output(const brnn_stream*, size_t)
    brnn_status brnn_stream_reset(brnn_stream*)
    brnn_status brnn_stream_save(brnn_stream*, const void**, size_t*)
    brnn_status brnn_stream_restore(brnn_stream*, const void*, size_t)

ctypedef brnn_status (*StreamCall)(brnn_stream*) noexcept nogil


cdef class Stream:
    cdef brnn_stream* handle
    cdef Model owner
    # The core guards each of its calls. This also covers the copying of a call's outputs, which follows it.
    cdef bint is_busy
    cdef readonly tuple _input_places
    cdef readonly tuple _output_places
    cdef readonly tuple _axes
    # What a push gives the model's inputs unless it has a value of its own. None leaves one out.
    cdef public list _defaults

    def __init__(self, Model model not None, int64_t chunk, int64_t lookahead, int64_t history, bint blend):
        if self.handle:
            raise InputError("this stream is open already")
        cdef brnn_window window = brnn_window(chunk, lookahead, history, blend)
        check(brnn_stream_create(model.handle, &window, &self.handle))
        self.owner = model
        inputs = [brnn_model_input(model.handle, index).time_axis for index in range(len(model.input_codecs))]
        outputs = [brnn_model_output(model.handle, index).time_axis for index in range(len(model.output_codecs))]
        self._axes = (inputs, outputs)
        self._input_places = tuple([index for index, axis in enumerate(inputs) if axis >= 0])
        self._output_places = tuple([index for index, axis in enumerate(outputs) if axis >= 0])
        self._defaults = [None] * len(inputs)

    def __dealloc__(self):
        brnn_stream_free(self.handle)

    def _latency(self):
        cdef brnn_latency latency = brnn_stream_latency(self.handle)
        return latency.stride, latency.steps, latency.samples

    cdef int claim(self) except -1:
        if not self.handle:
            raise InputError("a stream comes from Model.stream")
        if self.is_busy:
            raise InputError("the stream is in use by another call; a stream serves one thread at a time")
        self.is_busy = True
        return 0

    cdef list borrow_blocks(self, tuple blocks, vector[brnn_tensor]& views):
        """Appends a view for each of the model's inputs, and returns the arrays that must outlive them."""
        cdef list values
        if len(blocks) == len(self._input_places) and cnp.PyArray_Check(blocks[0]):
            values = self._defaults[:]
            for index in range(len(blocks)):
                values[self._input_places[index]] = blocks[index]
        else:
            values = self._arrange(blocks)
        cdef size_t first = views.size()
        cdef Py_ssize_t place
        views.resize(first + len(values))
        for place, codec in enumerate(self.owner.input_codecs):
            views[first + place].rank = BRNN_ABSENT
            if values[place] is not None:
                values[place] = (<PortCodec>codec).borrow(values[place], &views[first + place])
        return values

    cdef object frames(self):
        arrays = [
            (<PortCodec>self.owner.output_codecs[place]).array(brnn_stream_output(self.handle, place), None)
            for place in self._output_places
        ]
        return arrays[0] if len(arrays) == 1 else tuple(arrays)

    cdef object call(self, StreamCall function, bint gives_frames):
        cdef brnn_status status
        self.claim()
        try:
            with nogil:
                status = function(self.handle)
            check(status)
            return self.frames() if gives_frames else None
        finally:
            self.is_busy = False

    def push(self, *blocks):
        """Takes the next frames of each input, in order or as one dict, and gives those that became final."""
        cdef vector[brnn_tensor] views
        cdef brnn_status status
        self.claim()
        try:
            arrays = self.borrow_blocks(blocks, views)
            with nogil:
                status = brnn_stream_push_many(&self.handle, 1, views.data(), views.size())
            check(status)
            return self.frames()
        finally:
            self.is_busy = False

    def peek(self):
        """The best guess for the frames that are not final yet: what `flush` would give. It changes nothing."""
        return self.call(brnn_stream_peek, True)

    def flush(self):
        """Ends the sequence and gives its remaining frames. The stream is then ready for a new one."""
        return self.call(brnn_stream_flush, True)

    def reset(self):
        """Drops the sequence."""
        self.call(brnn_stream_reset, False)

    def save(self):
        """The sequence so far, as bytes for `restore`."""
        cdef const void* data
        cdef size_t size
        self.claim()
        try:
            check(brnn_stream_save(self.handle, &data, &size))
            return (<const char*>data)[:size]
        finally:
            self.is_busy = False

    def restore(self, state):
        """Goes on from a state saved by any stream with the same model file, precision and window."""
        if not isinstance(state, (bytes, bytearray, memoryview)):
            raise InputError(f"expected the bytes of a saved stream, got {type(state).__name__}")
        cdef bytes content = bytes(state)
        cdef const char* data = content
        cdef size_t size = len(content)
        cdef brnn_status status
        self.claim()
        try:
            with nogil:
                status = brnn_stream_restore(self.handle, data, size)
            check(status)
        finally:
            self.is_busy = False


def push_many(Model model not None, list streams, list blocks):
    """Each of `blocks` is a tuple of a push's arguments."""
    cdef vector[brnn_stream*] handles
    cdef vector[brnn_tensor] views
    cdef size_t input_count = len(model.input_codecs)
    cdef brnn_status status
    cdef Stream stream
    arrays = []
    try:
        for number, (item, arguments) in enumerate(zip(streams, blocks)):
            try:
                if not isinstance(item, Stream) or (<Stream>item).owner is not model:
                    raise InputError("it is not a stream of this model")
                stream = item
                if stream.is_busy and stream in streams[:number]:
                    raise InputError(f"it is the same as stream {streams.index(stream)}")
                handles.reserve(len(streams))
                stream.claim()
                handles.push_back(stream.handle)
                arrays.append(stream.borrow_blocks(arguments, views))
            except InputError as error:
                raise InputError(f"stream {number}: {error}") from None
        with nogil:
            status = brnn_stream_push_many(handles.data(), handles.size(), views.data(), input_count)
        check(status)
        return [(<Stream>item).frames() for item in streams]
    finally:
        for stream in streams[: <Py_ssize_t>handles.size()]:
            stream.is_busy = False
