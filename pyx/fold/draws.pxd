# The uniform numbers of stochastic pooling.

from libc.stdint cimport int32_t, uint32_t, uint64_t

from plan.boxes cimport Box
from runtime.arrays cimport Array, intp
from simd.vector cimport lane_t
from tile.transfer cimport read_tile, walk

cdef struct Draws:
    uint64_t seed
    Array recorded          # If this is given, it replaces the generator.
    intp channels, cells    # Each outer index has this many windows.
    intp[2] strides         # These number the planes by outer index and channel, alike in every layout.


cdef inline uint32_t scramble(uint32_t x) noexcept nogil:
    # The multipliers are those of Chris Wellons's "lowbias32" hash.
    x = (x ^ x >> 16) * <uint32_t>0x7FEB352DU
    x = (x ^ x >> 15) * <uint32_t>0x846CA68BU
    return x ^ x >> 16


cdef inline void draw_stretch(const void* operand, intp start, intp count, lane_t* row) noexcept nogil:
    """Write uniform draws that depend on the seed and on the window alone, not on layout or threads."""
    cdef const Draws* draws = <const Draws*>operand
    cdef intp channels = draws.channels, cells = draws.cells
    cdef intp outer = start // (cells * channels), cell = start // channels % cells, channel = start % channels
    cdef uint32_t counter, step = <uint32_t>(draws.strides[1] * cells if channels > 1 else 1)
    cdef uint32_t first_key = <uint32_t>draws.seed, second_key = <uint32_t>(draws.seed >> 32)
    cdef intp i, length
    while count:
        length = min(count, channels - channel) if channels > 1 else count
        counter = <uint32_t>((outer * draws.strides[0] + channel * draws.strides[1]) * cells + cell) + first_key
        for i in range(length):
            row[i] = <lane_t><int32_t>(scramble(scramble(counter) ^ second_key) >> 8) * <lane_t>(1.0 / (1 << 24))
            counter += step
        row, count, channel, cell = row + length, count - length, 0, cell + 1
        if cell == cells:
            outer, cell = outer + 1, 0


cdef inline void draw_tile(const Draws* draws, const intp* stride, const Box* box, lane_t* tile) noexcept nogil:
    if draws.recorded.data != NULL:
        read_tile(&draws.recorded, stride, box, tile)
    else:
        walk(draw_stretch, draws, stride, box, tile)
