# What other files use of taps.pyx.

from libc.stdint cimport int64_t

from plan.axis cimport CHANNEL
from runtime.arrays cimport INT64, intp
from scatter.values cimport Scatter

cdef enum:
    BYTE_TAPS = 256

# Where a tap lies from the corner of its window.
cdef struct Place:
    intp[CHANNEL] cells

cdef struct Decoder:
    const Scatter* scatter
    int64_t* indices
    intp taps
    Place[BYTE_TAPS] places
    int64_t[BYTE_TAPS] offsets

cdef extern void start_decoder(Decoder* decoder, const Scatter* scatter, int64_t* scratch) noexcept nogil
cdef extern const int64_t* indices_from(const Decoder* decoder, intp start, intp count) noexcept nogil
cdef extern bint can_collect(const Scatter* scatter) noexcept nogil
cdef extern intp count_stretches(const Scatter* scatter) noexcept nogil
cdef extern void collect_rows(void* given, intp first, intp last, char* scratch) noexcept nogil


cdef inline bint has_taps(const Scatter* scatter) noexcept nogil:
    return scatter.indices.data != NULL and scatter.indices.type != INT64
