# The backward pass of a maximum: each channel of each bin sends its gradient to a place of its own.

from libc.stdint cimport int64_t, uint64_t

from region.bins cimport Bins, Taps, taps_of
from region.pixels cimport Pixels
from region.tables cimport LARGEST_SAMPLE, Reducer, Tap
from runtime.arrays cimport intp
from simd.vector cimport lane_t, prefetch


cdef inline lane_t* lane_at(Pixels pixels, intp row, intp column, intp channel) noexcept nogil:
    return pixels.data + row * pixels.row + column * pixels.column + channel * pixels.channel


cdef inline void send_to_weighted_winners(const Bins* bins, intp channels, Reducer reducer) noexcept nogil:
    cdef intp i, j, channel, winner, corners = 2 if reducer == LARGEST_SAMPLE else 1
    cdef intp row_corners = bins.row_corners if reducer == LARGEST_SAMPLE else 1
    cdef const Tap* row
    cdef const Tap* column
    cdef lane_t share
    cdef Taps taps
    cdef int a, b
    for i in range(bins.height):
        for j in range(bins.width):
            taps = taps_of(bins, i, j, 0)
            for channel in range(channels if taps.height and taps.width else 0):
                winner = <intp>lane_at(bins.winners, i, j, channel)[0]
                row, column = taps.rows + winner // taps.width, taps.columns + winner % taps.width
                for a in range(row_corners if row.weight * column.weight != 0 else 0):
                    for b in range(corners):
                        share = lane_at(bins.pooled, i, j, channel)[0] * row[a].weight * column[b].weight
                        lane_at(bins.map, row[a].cell, column[b].cell, channel)[0] += share


ctypedef fused Index:
    int64_t
    lane_t


cdef inline bint send_along(
    const Index* indices, intp index_step, const lane_t* gradient, intp step, intp count, lane_t* map, intp map_step,
    intp pitch, intp cells,
) noexcept nogil:
    cdef bint in_range = True
    cdef int64_t index
    cdef intp i
    for i in range(count):
        index = <int64_t>indices[i * index_step]
        if <uint64_t>index < <uint64_t>cells:
            map[index * pitch + i * map_step] += gradient[i * step]
        elif index != -1:
            in_range = False
    return in_range


cdef inline bint send_to_cells(
    const Bins* bins, const Index* indices, intp index_channel, intp index_bin, intp channels, intp cells
) noexcept nogil:
    """Add each bin's gradient to the cell at its index in a map of whole rows; tell whether all were in range."""
    cdef Pixels map = bins.map, pooled = bins.pooled
    cdef intp n, at, count = bins.height * bins.width
    cdef bint in_range = True
    if pooled.column == 1 == index_bin == map.column:
        for n in range(channels):
            in_range &= send_along(
                indices + n * index_channel, 1, pooled.data + n * pooled.channel, 1, count, map.data + n * map.channel,
                0, 1, cells
            )
        return in_range
    for n in range(count):
        if pooled.channel == 1 == index_channel == map.channel:
            for at from 0 <= at < channels by 8:
                prefetch(indices + (n + 2) * index_bin + at)
                prefetch(pooled.data + (n + 2) * pooled.column + at)
            in_range &= send_along(
                indices + n * index_bin, 1, pooled.data + n * pooled.column, 1, channels, map.data, 1, map.column, cells
            )
        else:
            in_range &= send_along(
                indices + n * index_bin, index_channel, pooled.data + n * pooled.column, pooled.channel, channels,
                map.data, map.channel, map.column, cells,
            )
    return in_range
