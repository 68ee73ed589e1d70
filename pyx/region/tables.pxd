# What other files use of tables.pyx.

from runtime.arrays cimport intp
from simd.vector cimport lane_t

ctypedef fused real:
    float
    double

cdef enum Kind:
    ALIGN, ROTATED, PRECISE, POOL, RFCN_POOL, TORCHVISION_PS_POOL, DEFORMABLE, BILINEAR, NEAREST, BILINEAR_V2

cdef enum Reducer:
    MEAN            # the weighted sum of the taps
    LARGEST_CELL    # weights are 1
    LARGEST_CORNER  # the largest weighted tap
    LARGEST_SAMPLE  # taps come in pairs, each an interpolated sample

cdef struct Geometry:
    Kind kind
    Reducer reducer
    bint single             # float32 arithmetic
    bint aligned, end_inclusive, rounds_down, clockwise
    bint far_corner         # The slopes of precise pooling are those of the far corner, not of the near one.
    intp samples            # per bin and axis; 0 adapts to the box
    double offset_scale

# One axis of one box.
cdef struct Side:
    double low, high, scale
    intp length, bins
    bint slopes             # give the derivative of the weights along this axis
    bint is_absent          # The map has no such axis, so its one bin is its one cell.

cdef struct Tap:
    intp cell
    lane_t weight

# List i is taps[starts[i]:starts[i + 1]].
cdef struct Table:
    Tap* taps
    intp* starts
    intp lists, count, capacity

cdef extern void list_bins_as(
    real* type, Table* given, const Geometry* settings, const Side* box_side, intp first, intp end, double offset
) noexcept nogil


cdef inline intp table_capacity(const Geometry* geometry, intp lists, intp length) noexcept nogil:
    """Adaptive samples lie over half a cell apart, so the bins of a box share at most 2 * length of them."""
    return lists * min(2 * geometry.samples + 8, 8 * length + 16) + (0 if geometry.samples else 4 * length + 16)


cdef inline double bounded(double coordinate) noexcept nogil:
    """Keep products of coordinates finite; no map is nearly this large."""
    return min(max(coordinate, -1e18), 1e18)


cdef inline intp cell_within(double position, intp last) noexcept nogil:
    return <intp>min(max(position, 0), <double>last)


cdef inline void list_bins(
    Table* table, const Geometry* geometry, const Side* side, intp first, intp end, double offset
) noexcept nogil:
    """Append a list for each of the bins [first, end)."""
    if geometry.single:
        list_bins_as(<float*>NULL, table, geometry, side, first, end, offset)
    else:
        list_bins_as(<double*>NULL, table, geometry, side, first, end, offset)


cdef inline void clear(Table* table) noexcept nogil:
    table.lists = table.count = table.starts[0] = 0


cdef inline bint is_crop(Kind kind) noexcept nogil:
    """Tell whether boxes are given as shares of the map."""
    return kind == BILINEAR or kind == NEAREST or kind == BILINEAR_V2
