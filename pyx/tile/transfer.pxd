# What other files use of transfer.pyx.

from plan.boxes cimport Box, offset_in
from runtime.arrays cimport Array, intp
from simd.vector cimport lane_t
from tile.strided cimport read_stretch, write_stretch
from tile.views cimport View

# Moves `count` adjacent elements of an operand, from number `start` on, to or from a row of lanes.
ctypedef void (*Transfer)(const void* operand, intp start, intp count, lane_t* row) noexcept nogil

cdef extern void walk_from(
    Transfer transfer, const void* operand, intp origin, const intp* stride, const Box* box, lane_t* tile
) noexcept nogil
cdef extern void clear(const View* view, const Box* box) noexcept nogil


cdef inline void walk(
    Transfer transfer, const void* operand, const intp* stride, const Box* box, lane_t* tile
) noexcept nogil:
    walk_from(transfer, operand, offset_in(stride, box.start), stride, box, tile)


cdef inline void read_tile(const Array* array, const intp* stride, const Box* box, lane_t* tile) noexcept nogil:
    walk(read_stretch, array, stride, box, tile)


cdef inline void write_tile(const Array* array, const intp* stride, const Box* box, lane_t* tile) noexcept nogil:
    if array.data != NULL:
        walk(write_stretch, array, stride, box, tile)
