# What other files use of cells.pyx.

from libc.stdint cimport uint64_t

from plan.axis cimport DIMS
from plan.boxes cimport Box
from runtime.arrays cimport Array, intp
from simd.vector cimport lane_t
from tile.borders cimport Border
from tile.views cimport View, array_view

# A mask is a view that is broadcast to the shape of x.
cdef struct Mask:
    Array array
    uint64_t bits   # These make an element nonzero: all but a float's sign.

cdef struct Cells:
    Array array
    intp[DIMS] stride           # These number the elements of the array, the mask and the weights alike.
    Array rows                  # If its data is not NULL, kernels may read the array as this one...
    intp[DIMS] row_stride       # ... with these strides.
    Mask mask
    Array weights
    lane_t weight_scale         # This power of two keeps sums of weights in range.
    bint has_nodata
    lane_t nodata
    const uint64_t* exact_nodata    # This stands in for `nodata` where lanes cannot tell all 64-bit integers apart.
    const Border* borders       # There is one for each axis, or this is NULL.

cdef extern void read_mask(const Mask* mask, intp start, intp count, lane_t* row) noexcept nogil
cdef extern void walk_cells(const Cells* cells, bint validity, const Box* box, lane_t* tile) noexcept nogil
cdef extern void read_valid_cells(
    const Cells* cells, const Box* box, lane_t* values, lane_t* marks, lane_t hidden, lane_t yes, lane_t no, bint weighs
) noexcept nogil
cdef extern bint writes_where_valid(const Cells* cells, const Box* box, lane_t* tile, lane_t* target) noexcept nogil
cdef extern double value_or_zero(const Cells* cells, const intp* position) noexcept nogil


cdef inline View view_of_cells(const Cells* cells, const Box* box) noexcept nogil:
    return array_view(&cells.rows, cells.row_stride, box)


cdef inline bint has_weights(const Cells* cells) noexcept nogil:
    return cells.weights.data != NULL


cdef inline void read_cells(const Cells* cells, const Box* box, lane_t* tile) noexcept nogil:
    walk_cells(cells, False, box, tile)
