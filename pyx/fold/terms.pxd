# What other files use of terms.pyx.

from plan.axis cimport Axis
from plan.boxes cimport Box
from simd.vector cimport lane_t

# The latest such tile, which the next tiles can often use again.
cdef struct Terms:
    const Axis* windows
    bint averages, counts_padding
    lane_t* table
    Box tabulated

cdef extern lane_t* tabulate(Terms* terms, const Box* given) noexcept nogil
cdef extern void place_positions(Terms* terms, const Box* box, lane_t* positions) noexcept nogil
