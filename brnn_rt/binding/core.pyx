# cython: boundscheck=False, wraparound=False, auto_pickle=False, binding=False
"""The binding of brnn_rt.h. Each call into the core releases the GIL."""

include "basics.pxi"
include "model.pxi"
include "stream.pxi"
include "decode.pxi"
include "library.pxi"
