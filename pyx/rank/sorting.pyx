# Putting cells in order, in a time that does not depend on their values.

from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, memset

from runtime.arrays cimport intp
from simd.vector cimport HIGHEST, LANE_BITS, LANE_IS_FLOAT, lane_t


cdef inline uint64_t key_of(lane_t value) noexcept nogil:
    """Return an integer whose low bytes are in the order of the values, and the same for both zeros."""
    cdef uint64_t bits = 0, sign = <uint64_t>1 << (LANE_BITS - 1)
    if not LANE_IS_FLOAT:
        return <uint64_t>value ^ (sign if LANE_BITS == 64 else 0)
    value += <lane_t>0
    memcpy(&bits, &value, sizeof(lane_t))
    return bits ^ (-(bits >> (LANE_BITS - 1)) | sign)


cdef Entry* sort_entries(Entry* entries, Entry* spare, intp count) noexcept nogil:
    """Sort byte by byte, from one buffer to the other and back, and return the buffer that was filled last."""
    cdef uint32_t[256] starts
    cdef uint32_t total
    cdef uint64_t varying = 0
    cdef intp i, digit
    cdef int shift
    for i in range(count):
        varying |= key_of(entries[i].value) ^ key_of(entries[0].value)
    for shift from 0 <= shift < LANE_BITS by 8:
        if varying >> shift & 255 == 0:
            continue
        memset(starts, 0, sizeof(starts))
        for i in range(count):
            starts[key_of(entries[i].value) >> shift & 255] += 1
        total = 0
        for digit in range(256):
            starts[digit], total = total, total + starts[digit]
        for i in range(count):
            digit = key_of(entries[i].value) >> shift & 255
            spare[starts[digit]] = entries[i]
            starts[digit] += 1
        entries, spare = spare, entries
    return entries


cdef lane_t select_rank(lane_t* values, lane_t* spare, intp count, intp rank, lane_t* following) noexcept nogil:
    """Return the value of some rank, and find that of the next. Pivots are scattered, so that no order is slow."""
    cdef uint64_t state = count
    cdef intp i, below, above
    cdef lane_t pivot, value
    cdef lane_t* lower = values
    cdef lane_t* upper = spare
    following[0] = HIGHEST
    while True:
        state = state * 6364136223846793005ULL + 1442695040888963407ULL
        pivot, below, above = lower[(state >> 33) % count], 0, 0
        for i in range(count):
            value = lower[i]
            lower[below] = upper[above] = value
            below += value < pivot
            above += value > pivot
        if rank < below:
            count, following[0] = below, pivot
        elif rank >= count - above:
            rank, count, lower, upper = rank - (count - above), above, upper, lower
        else:
            break
    if rank + 1 < count - above:
        following[0] = pivot
    else:
        for i in range(above):
            following[0] = min(following[0], upper[i])
    return pivot
