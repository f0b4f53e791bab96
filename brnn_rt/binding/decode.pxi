# brnn_rt.decode checks the arguments: arrays arrive here as contiguous float32 of the right shapes.

cdef extern from "brnn_rt.h" nogil:
    ctypedef enum brnn_score_kind:
        pass

    ctypedef struct brnn_ctc_scores:
        const float* data
        int64_t frames
        int64_t classes
        int64_t blank
        brnn_score_kind kind

    ctypedef struct brnn_symbol:
        int64_t id
        int64_t frame
        float confidence

    ctypedef struct brnn_hypothesis:
        const brnn_symbol* symbols
        size_t count
        double log_probability

    ctypedef struct brnn_ctc_position:
        int64_t frame
        int64_t last_id

    ctypedef struct brnn_crf:
        int64_t tags
        const float* transitions
        const float* start
        const float* end

    brnn_status brnn_ctc_greedy(const brnn_ctc_scores*, brnn_ctc_position*, brnn_symbol*, brnn_hypothesis*)
    brnn_status brnn_ctc_beam(const brnn_ctc_scores*, int64_t, int64_t, brnn_symbol*, brnn_hypothesis*, size_t*)
    brnn_status brnn_viterbi(const brnn_crf*, const float*, int64_t, int64_t*, double*)


cdef const float* floats_of(cnp.ndarray array):
    if array is None:
        return NULL
    return <const float*>cnp.PyArray_DATA(array)


cdef brnn_ctc_scores describe_scores(cnp.ndarray scores, int64_t blank, int kind):
    cdef cnp.npy_intp* shape = cnp.PyArray_DIMS(scores)
    return brnn_ctc_scores(floats_of(scores), shape[0], shape[1], blank, <brnn_score_kind>kind)


cdef tuple hypothesis_fields(const brnn_hypothesis& hypothesis):
    cdef const brnn_symbol* symbols = hypothesis.symbols
    cdef size_t index
    return (
        [symbols[index].id for index in range(hypothesis.count)],
        [symbols[index].frame for index in range(hypothesis.count)],
        [symbols[index].confidence for index in range(hypothesis.count)],
        hypothesis.log_probability,
    )


def ctc_greedy(cnp.ndarray scores not None, int64_t blank, int kind, tuple position):
    """A hypothesis's fields, and the position after these scores."""
    cdef brnn_ctc_scores frames = describe_scores(scores, blank, kind)
    cdef brnn_ctc_position moved = brnn_ctc_position(position[0], position[1])
    cdef vector[brnn_symbol] symbols = vector[brnn_symbol](frames.frames)
    cdef brnn_hypothesis hypothesis
    cdef brnn_status status
    with nogil:
        status = brnn_ctc_greedy(&frames, &moved, symbols.data(), &hypothesis)
    check(status)
    return hypothesis_fields(hypothesis), (moved.frame, moved.last_id)


def ctc_beam(cnp.ndarray scores not None, int64_t blank, int kind, int64_t beam_width, int64_t n_best):
    cdef brnn_ctc_scores frames = describe_scores(scores, blank, kind)
    cdef vector[brnn_symbol] symbols = vector[brnn_symbol](n_best * frames.frames)
    cdef vector[brnn_hypothesis] hypotheses = vector[brnn_hypothesis](n_best)
    cdef size_t count
    cdef brnn_status status
    with nogil:
        status = brnn_ctc_beam(&frames, beam_width, n_best, symbols.data(), hypotheses.data(), &count)
    check(status)
    return [hypothesis_fields(hypotheses[index]) for index in range(count)]


def viterbi(cnp.ndarray emissions not None, cnp.ndarray transitions not None, cnp.ndarray start, cnp.ndarray end):
    cdef brnn_crf crf = brnn_crf(len(transitions), floats_of(transitions), floats_of(start), floats_of(end))
    cdef const float* scores = floats_of(emissions)
    cdef vector[int64_t] tags = vector[int64_t](len(emissions))
    cdef double score
    cdef brnn_status status
    with nogil:
        status = brnn_viterbi(&crf, scores, tags.size(), tags.data(), &score)
    check(status)
    return tags, score
