# Planes to and from tiles that have one plane in each lane.

from runtime.arrays cimport intp
from simd.vector cimport (
    BLOCK_LANES, LANES, Vec, high_halves, lane_t, load, low_halves, prefetch, store, zip_high, zip_low,
)


cdef inline void transpose(Vec* rows) noexcept nogil:
    cdef Vec[LANES] zipped
    cdef int first, i, level, half = BLOCK_LANES // 2
    for level in range(4):
        if half >> level:
            for first from 0 <= first < LANES by BLOCK_LANES:
                for i in range(half):
                    zipped[first + 2 * i] = zip_low(rows[first + i], rows[first + i + half])
                    zipped[first + 2 * i + 1] = zip_high(rows[first + i], rows[first + i + half])
            for i in range(LANES):
                rows[i] = zipped[i]
    for i in range(LANES - BLOCK_LANES):
        rows[i] = low_halves(zipped[i], zipped[i + BLOCK_LANES])
        rows[i + BLOCK_LANES] = high_halves(zipped[i], zipped[i + BLOCK_LANES])


cdef inline void transpose_planes(
    lane_t** planes, intp pixels, lane_t* tile, intp pitch, bint writes, intp ahead
) noexcept nogil:
    """Move pixels >= LANES cells of LANES planes; where planes repeat, the first of them is written last.

    If `ahead` is not 0, the cells that lie so far on are fetched meanwhile.
    """
    cdef Vec[LANES] rows
    cdef intp pixel, at
    cdef int i
    for pixel from 0 <= pixel < pixels by LANES:
        at = min(pixel, pixels - LANES)
        if ahead and pixel * sizeof(lane_t) % 64 == 0:
            for i in range(LANES):
                prefetch(planes[i] + pixel + ahead)
        for i in range(LANES):
            rows[i] = load(tile + (at + i) * pitch if writes else planes[i] + at)
        transpose(rows)
        for i in range(LANES - 1, -1, -1):
            store(planes[i] + at if writes else tile + (at + i) * pitch, rows[i])
