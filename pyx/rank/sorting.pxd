# What other files use of sorting.pyx.

from libc.stdint cimport uint32_t

from runtime.arrays cimport intp
from simd.vector cimport lane_t

cdef struct Entry:
    lane_t value
    uint32_t place

cdef extern Entry* sort_entries(Entry* entries, Entry* spare, intp count) noexcept nogil
cdef extern lane_t select_rank(lane_t* values, lane_t* spare, intp count, intp rank, lane_t* following) noexcept nogil
