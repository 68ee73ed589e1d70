# What other files use of pixels.pyx.

from runtime.arrays cimport Array, intp
from runtime.sizes cimport round_up
from simd.convert cimport is_lane_type
from simd.vector cimport LANES, lane_t

# An (N, C, D, H, W) array, or a part of one that starts at `origin`. Strides count elements.
cdef struct Grid:
    Array array
    intp origin
    intp image, channel, sheet, row, column

# Lanes that kernels read or write: an array as it is, or scratch.
cdef struct Pixels:
    lane_t* data
    intp channel, sheet, row, column
    intp group              # The channels of the next position-sensitive group lie this far on.
    const Array* array      # If its elements are not lanes, `data` only serves to count them.

# How a loop reaches the channels of a map.
cdef enum Access:
    WIDE        # A vector holds LANES channels.
    PLANAR      # A vector holds one, so a planar map needs no transposed copy.
    CONVERTED   # As PLANAR, for elements of another type, where the boxes read too few to convert them all.

cdef extern void move_block(
    const Grid* grid, intp rows, intp columns, intp channels, Pixels tile, bint writes
) noexcept nogil


cdef inline Pixels in_place(const Grid* grid) noexcept nogil:
    return Pixels(<lane_t*>grid.array.data + grid.origin, grid.channel, grid.sheet, grid.row, grid.column, 0, NULL)


cdef inline Pixels dense_tile(lane_t* scratch, intp columns, intp channels) noexcept nogil:
    return Pixels(scratch, 1, 0, columns * round_up(channels, LANES), round_up(channels, LANES), 0, NULL)


cdef inline bint has_lanes(const Grid* grid, intp channels) noexcept nogil:
    """Tell whether kernels can load whole vectors of channels from the array itself."""
    return is_lane_type(grid.array.type) and grid.channel == 1 and channels >= LANES
