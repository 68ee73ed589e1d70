# What other files use of cells.pyx.

from libc.stdint cimport uint64_t

from plan.axis cimport DIMS
from plan.boxes cimport Box
from runtime.arrays cimport Array, intp
from simd.vector cimport Vec, lane_t

cdef enum:
    MOST_MASK_DIMS = 64

# A mask as a virtual array shaped like x, its axes merged where they can be, innermost first.
cdef struct Mask:
    const char* data
    intp itemsize
    uint64_t bits       # those that make an element nonzero: all but a float's sign
    int dims
    intp[MOST_MASK_DIMS] size
    intp[MOST_MASK_DIMS] stride

cdef struct Cells:
    Array array
    intp[DIMS] stride
    const Mask* mask
    bint has_nodata
    lane_t nodata
    const uint64_t* exact_nodata    # This stands in for `nodata` where lanes cannot tell all 64-bit integers apart.

cdef extern void read_mask(const void* operand, intp start, intp count, lane_t* row) noexcept nogil
cdef extern void hide_invalid(
    const Cells* cells, const Box* box, lane_t* values, lane_t* marks, lane_t hidden, Vec yes, Vec no
) noexcept nogil
cdef extern double value_or_zero(const Cells* cells, intp position) noexcept nogil
