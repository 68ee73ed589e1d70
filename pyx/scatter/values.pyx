# The innermost loops of a scatter: each value goes to the cell that its index names.

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from fold.runs cimport PREFETCH_BYTES
from plan.axis cimport OUTER, Span
from plan.boxes cimport Box
from runtime.arrays cimport BAD_INDEX, CLASH, intp
from simd.convert cimport is_lane_type, read_lanes
from simd.vector cimport LANE_IS_FLOAT, lane_t, likely, prefetch


cdef inline bint scatter_one(Band band, lane_t value, int64_t index, intp channel, bint overwrites) noexcept nogil:
    cdef uint64_t cell = <uint64_t>index - <uint64_t>band.first
    if not likely(cell < <uint64_t>band.cleared):
        return False
    cdef lane_t* place = band.cells + cell * band.channels + channel
    if not (overwrites or LANE_IS_FLOAT) and place[0]:
        band.status[0] = CLASH  # these lanes hold the bits of half floats, which cannot be added
    place[0] = value if overwrites else <lane_t>(place[0] + value)
    return True


cdef inline intp scatter_cleared(
    Band band, const lane_t* values, const int64_t* indices, intp at, intp count, intp done, bint planar,
    bint overwrites,
) noexcept nogil:
    """Scatter from `at` on, and return the first value that falls outside the cleared cells, or `count`."""
    cdef const char* uncleared = <char*>(band.cells + band.cleared * band.channels) + done * band.pace
    cdef intp i
    while at + 4 <= count:
        if band.pace:
            prefetch(<const char*>(values + at) + PREFETCH_BYTES)
            prefetch(<const char*>(indices + at) + PREFETCH_BYTES)
            prefetch(uncleared + at * band.pace)
        for i in range(4):
            if not scatter_one(band, values[at + i], indices[at + i], 0 if planar else at + i, overwrites):
                return at + i
        at += 4
    while at < count and scatter_one(band, values[at], indices[at], 0 if planar else at, overwrites):
        at += 1
    return at


cdef inline void scatter_all(
    Scatter* scatter, Band* given, const lane_t* values, const int64_t* indices, intp count, intp channels,
    Span expected, bint planar, bint overwrites,
) noexcept nogil:
    """Scatter `count` values: those of a single channel in one go, others pixel by pixel."""
    cdef Band band = given[0]
    cdef intp at, done = 0, length = count if planar else channels
    if planar:
        band.channels = 1
    while done < count:
        at = scatter_cleared(band, values, indices, 0, length, done, planar, overwrites)
        while at < length:
            if <uint64_t>indices[at] - <uint64_t>band.first < <uint64_t>band.count:
                clear_up_to(given, indices[at] - band.first + 1)
                band.cleared = given.cleared
            else:
                # An index outside the band is in order only if the task of another band will see it.
                if <uint64_t>indices[at] - <uint64_t>expected.first >= <uint64_t>expected.count and indices[at] != -1:
                    scatter.status = BAD_INDEX
                at += 1
            at = scatter_cleared(band, values, indices, at, length, done, planar, overwrites)
        values, indices, done = values + length, indices + length, done + length


cdef void scatter_pixels(
    Scatter* scatter, Band* band, const lane_t* values, const int64_t* indices, intp count, intp channels, Span expected
) noexcept nogil:
    if scatter.overwrites and band.channels == 1:
        scatter_all(scatter, band, values, indices, count, channels, expected, True, True)
    elif scatter.overwrites:
        scatter_all(scatter, band, values, indices, count, channels, expected, False, True)
    elif band.channels == 1:
        scatter_all(scatter, band, values, indices, count, channels, expected, True, False)
    else:
        scatter_all(scatter, band, values, indices, count, channels, expected, False, False)


cdef inline void scatter_abreast(
    Scatter* scatter, Band band, const lane_t* values, const int64_t* indices, intp count, int planes,
    bint overwrites,
) noexcept nogil:
    """Scatter whole planes in turns, since neighbouring windows often add to one cell and would wait for each other."""
    cdef lane_t* first = band.cells
    cdef intp at
    cdef int plane
    band.first, band.channels = 0, 1
    for at in range(count):
        for plane in range(planes):
            band.cells = first + plane * band.count
            if not scatter_one(band, values[plane * count + at], indices[plane * count + at], 0, overwrites):
                if indices[plane * count + at] != -1:
                    scatter.status = BAD_INDEX


cdef void scatter_small_planes(
    Scatter* scatter, Band band, const Box* windows, lane_t* converted, const int64_t* indices
) noexcept nogil:
    cdef intp count = scatter.window_stride[OUTER], start = windows.start[OUTER] * count
    cdef intp planes, left = windows.size[OUTER]
    cdef const lane_t* values = <const lane_t*>scatter.values.data + start
    if not is_lane_type(scatter.values.type):
        read_lanes(&scatter.values, start, left * count, converted)
        values = converted
    memset(band.cells, 0, left * band.count * sizeof(lane_t))
    band.cleared = band.count
    while left:
        planes = ABREAST if left >= ABREAST and not scatter.overwrites else 1
        if planes == ABREAST:
            scatter_abreast(scatter, band, values, indices, count, ABREAST, False)
        else:
            scatter_abreast(scatter, band, values, indices, count, 1, scatter.overwrites)
        values, indices, left = values + planes * count, indices + planes * count, left - planes
        band.cells += planes * band.count
