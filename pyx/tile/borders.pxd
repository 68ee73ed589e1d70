# What other files use of borders.pyx.

from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from plan.axis cimport Axis
from plan.boxes cimport Box
from runtime.arrays cimport intp
from runtime.sizes cimport floor_div
from simd.vector cimport lane_t
from tile.transfer cimport Transfer

cdef enum BorderMode:
    NO_BORDER, REFLECT, MIRROR, NEAREST, WRAP, CONSTANT

cdef struct Border:
    BorderMode mode
    intp length     # The array has this many cells along the axis.
    intp origin     # Position 0 stands for this cell, which may lie outside the array.
    lane_t constant
    uint64_t word   # These are the bits of a 64-bit constant.

cdef extern void walk_bordered(
    Transfer transfer, const void* operand, const intp* stride, const Border* borders, const lane_t* constants,
    const Box* box, lane_t* tile,
) noexcept nogil
cdef extern void index_repeated_cells(
    const Border* borders, const Axis* axes, lane_t* positions, intp count
) noexcept nogil


cdef inline void copy_pixel(lane_t* target, const lane_t* source, intp channels) noexcept nogil:
    if channels == 1:
        target[0] = source[0]
    else:
        memcpy(target, source, channels * sizeof(lane_t))


cdef inline intp repeated_cell(const Border* border, intp position) noexcept nogil:
    """Return the cell of the array that a position stands for, or -1 for the constant."""
    cdef intp cell = position + border.origin, length = border.length, period
    if 0 <= cell < length:
        return cell
    if border.mode == CONSTANT:
        return -1
    if border.mode == NEAREST or length == 1:
        return 0 if cell < 0 else length - 1
    period = length if border.mode == WRAP else 2 * length if border.mode == REFLECT else 2 * length - 2
    cell += period * (cell < 0) - period * (cell >= period)
    if not 0 <= cell < period:
        cell -= floor_div(cell, period) * period
    return cell if cell < length else period - cell - (border.mode == REFLECT)
