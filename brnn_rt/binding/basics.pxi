# Errors and arrays, on their way to and from the core.

cimport numpy as cnp
from cpython.exc cimport PyErr_Occurred
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_New
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from brnn_rt._arrays import to_core
from brnn_rt._errors import Error, InputError, ModelError, OutOfMemoryError

cnp.import_array()

cdef extern from "brnn_rt.h" nogil:
    enum: BRNN_MAX_RANK

    ctypedef enum brnn_status:
        BRNN_OK, BRNN_MODEL_ERROR, BRNN_INPUT_ERROR, BRNN_OUT_OF_MEMORY, BRNN_INTERRUPTED

    ctypedef enum brnn_dtype:
        BRNN_FLOAT32, BRNN_INT64, BRNN_BOOL

    ctypedef enum brnn_precision:
        BRNN_AS_STORED, BRNN_FP32, BRNN_INT16, BRNN_INT8

    ctypedef struct brnn_tensor:
        const void* data
        brnn_dtype dtype
        int32_t rank
        int64_t shape[8]

    ctypedef struct brnn_result

    const char* brnn_last_error()
    size_t brnn_result_count(const brnn_result*)
    const brnn_tensor* brnn_result_output(const brnn_result*, size_t)
    void brnn_result_free(brnn_result*)

cdef int[3] TYPE_NUMBERS = [cnp.NPY_FLOAT32, cnp.NPY_INT64, cnp.NPY_BOOL]
cdef int[3] ITEM_SIZES = [4, 8, 1]
cdef tuple CORE_DTYPES = ("float32", "int64", "bool")
cdef tuple PRECISIONS = (None, "fp32", "int16", "int8")


cdef int check(brnn_status status) except -1:
    if status == BRNN_OK:
        return 0
    if status == BRNN_INTERRUPTED and PyErr_Occurred():
        return -1  # with what the signal's handler raised
    kinds = {BRNN_MODEL_ERROR: ModelError, BRNN_INPUT_ERROR: InputError, BRNN_OUT_OF_MEMORY: OutOfMemoryError}
    raise kinds.get(status, Error)(brnn_last_error().decode("utf-8", "replace"))


cdef brnn_precision precision_code(precision) except *:
    if precision is not None and not (isinstance(precision, str) and precision in PRECISIONS):
        raise InputError(f"precision is {precision!r}, expected 'fp32', 'int16' or 'int8'")
    return <brnn_precision><int>PRECISIONS.index(precision)


def check_precision(precision):
    precision_code(precision)


cdef class PortCodec:
    """Moves arrays between the type that a model declares for an input or output, and the core's."""

    cdef str name
    cdef str declared
    cdef brnn_dtype dtype
    cdef bint is_native

    def __cinit__(self, str name, str declared, int dtype):
        self.name = name
        self.declared = declared
        self.dtype = <brnn_dtype>dtype
        self.is_native = declared == CORE_DTYPES[dtype]

    cdef object borrow(self, value, brnn_tensor* view):
        """Describes `value` in `view`. The array returned must live as long as the view."""
        if not (
            self.is_native
            and cnp.PyArray_CheckExact(value)
            and cnp.PyArray_TYPE(<cnp.ndarray>value) == TYPE_NUMBERS[<int>self.dtype]
            and cnp.PyArray_ISCARRAY_RO(<cnp.ndarray>value)
        ):
            value = to_core(value, self.name, self.declared, CORE_DTYPES[<int>self.dtype])
        cdef cnp.ndarray array = <cnp.ndarray>value
        view.data = cnp.PyArray_DATA(array)
        view.dtype = self.dtype
        view.rank = cnp.PyArray_NDIM(array)
        if view.rank <= BRNN_MAX_RANK:  # else the core refuses it
            memcpy(view.shape, cnp.PyArray_DIMS(array), view.rank * sizeof(int64_t))
        return value

    cdef object array(self, const brnn_tensor* view, owner):
        """An array over memory that `owner` keeps alive, or a copy if it is None."""
        cdef cnp.npy_intp* shape = <cnp.npy_intp*>view.shape
        cdef int number = TYPE_NUMBERS[<int>view.dtype]
        if owner is None:
            array = cnp.PyArray_SimpleNew(view.rank, shape, number)
            memcpy(cnp.PyArray_DATA(<cnp.ndarray>array), view.data, byte_count(view))
        else:
            array = cnp.PyArray_SimpleNewFromData(view.rank, shape, number, <void*>view.data)
            cnp.set_array_base(<cnp.ndarray>array, owner)
        return array if self.is_native else array.astype(self.declared)


cdef size_t byte_count(const brnn_tensor* view) noexcept:
    cdef size_t count = ITEM_SIZES[<int>view.dtype]
    for axis in range(view.rank):
        count *= view.shape[axis]
    return count


cdef void free_result(capsule) noexcept:
    brnn_result_free(<brnn_result*>PyCapsule_GetPointer(capsule, NULL))


cdef list take_result(brnn_result* result, tuple codecs):
    """The arrays of a result, which this takes over. `codecs` repeat if there are several sets of outputs."""
    owner = PyCapsule_New(result, NULL, free_result)
    cdef size_t count = brnn_result_count(result)
    cdef size_t total = 0
    cdef size_t index
    for index in range(count):
        total += byte_count(brnn_result_output(result, index))
    cdef const brnn_tensor* view
    arrays = []
    for index in range(count):
        view = brnn_result_output(result, index)
        # A small array is copied, so that keeping it does not keep the large ones.
        shares = byte_count(view) >= max(<size_t>4096, total // 4)
        arrays.append((<PortCodec>codecs[index % len(codecs)]).array(view, owner if shares else None))
    return arrays
