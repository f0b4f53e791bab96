import numpy as np

cdef extern from "brnn_rt.h" nogil:
    const char* brnn_version()
    brnn_status brnn_isa(const char**)
    const char* brnn_available_isa(size_t)
    brnn_status brnn_quantise(const float*, int64_t, int64_t, brnn_precision, void*, float*)
    brnn_status brnn_measure_peak(brnn_precision, double*)


def version():
    return brnn_version().decode()


def isa():
    """The instruction set in use: the CPU's best, or the one that the environment variable BRNN_ISA names."""
    cdef const char* name
    check(brnn_isa(&name))
    return name.decode()


def available_isas():
    """The instruction sets that this build can run on this CPU, best first."""
    names = []
    while brnn_available_isa(len(names)):
        names.append(brnn_available_isa(len(names)).decode())
    return names


def quantise(weights, precision):
    """Integers of the same shape, and a scale for each row along the last axis: the same as loading makes."""
    cdef brnn_precision code = precision_code(precision)
    floats = np.require(np.atleast_1d(weights), np.float32, "CA")
    values = np.zeros(floats.shape, np.int16 if code == BRNN_INT16 else np.int8)
    scales = np.ones(floats.shape[: floats.ndim - 1], np.float32)
    cdef int64_t rows = scales.size
    cdef int64_t columns = floats.shape[floats.ndim - 1]
    cdef const float* source = <float*>cnp.PyArray_DATA(floats)
    cdef void* integers = cnp.PyArray_DATA(values)
    cdef float* row_scales = <float*>cnp.PyArray_DATA(scales)
    cdef brnn_status status
    with nogil:
        status = brnn_quantise(source, rows, columns, code, integers, row_scales)
    check(status)
    return values, scales


def measure_peak(precision="fp32"):
    """One core's multiply-adds per second."""
    cdef brnn_precision code = precision_code(precision)
    cdef double rate
    cdef brnn_status status
    with nogil:
        status = brnn_measure_peak(code, &rate)
    check(status)
    return rate
