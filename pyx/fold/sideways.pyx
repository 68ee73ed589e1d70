# Long windows along the width, by the scans of scans.pyx, on rows that are transposed so that each lane has one.
#
# That costs the same for any window, and it reads and writes distant streams, which memory serves faster than one.

from fold.lines cimport Lines
from fold.rules cimport MAX, MIN, Max, Min, Plain, RuleId, Sum, combine, id_of, neutral, scaled
from fold.sources cimport SUMS
from runtime.arrays cimport intp
from simd.convert cimport store_some
from simd.transposes cimport transpose
from simd.vector cimport LANES, LANE_BITS, Vec, lane_t, likely, load_once, opaque, splat


cdef inline void load_turned(const lane_t* cells, intp pitch, Vec* turned) noexcept nogil:
    cdef int i
    for i in range(LANES):
        turned[i] = load_once(cells)
        cells = <const lane_t*>opaque(cells + pitch)
    transpose(turned)


cdef inline void store_turned(char* target, intp pitch, Vec* turned, intp count) noexcept nogil:
    cdef int i
    transpose(turned)
    for i in range(LANES):
        store_some(<lane_t*>target, turned[i], count)
        target = <char*>opaque(target + pitch)


cdef inline void scan_back(Plain* rule, const Vec* cells, intp count, Vec* suffixes, intp kept) noexcept nogil:
    """Keep the first suffixes of some cells. Two go at a time, which halves the wait for the one before."""
    cdef Vec total = splat(neutral(id_of(rule)))
    cdef intp at
    for at in range(kept, count):
        total = combine(rule, total, cells[at])
    for at from kept - 2 >= at >= 0 by 2:
        suffixes[at + 1] = combine(rule, total, cells[at + 1])
        suffixes[at] = total = combine(rule, total, combine(rule, cells[at], cells[at + 1]))


cdef inline void scan_rows(Plain* rule, Lines lines, intp kernel, Vec* held) noexcept nogil:
    """Go a block of windows at a time. `held` has the cells of the block's first window but the last."""
    cdef intp block = (kernel - 1) // LANES * LANES, spare = kernel - 1 - block, first, at, left
    cdef Vec* suffixes = held + block + LANES
    cdef Vec[LANES] turned
    cdef Vec prefix
    cdef int i
    for at from 0 <= at < kernel - 1 by LANES:
        load_turned(lines.source + at, lines.rows.source_step, turned)
        for i in range(LANES):
            held[at + i] = turned[i]
    for first from 0 <= first < lines.length by block:
        scan_back(rule, held, kernel - 1, suffixes, block)
        for at in range(spare):
            held[at] = held[block + at]
        prefix, left = splat(neutral(id_of(rule))), lines.length - first
        for at from 0 <= at < min(block, left) by LANES:
            load_turned(lines.source + first + kernel - 1 + at, lines.rows.source_step, turned)
            for i in range(LANES):
                held[spare + at + i], prefix = turned[i], combine(rule, prefix, turned[i])
                turned[i] = combine(rule, suffixes[at + i], prefix)
                if Plain is Sum:
                    turned[i] = scaled(turned[i], lines.scaling)
            if likely(at + LANES <= left):
                store_turned(lines.target + (first + at) * sizeof(lane_t), lines.rows.target_step, turned, LANES)
            else:
                store_turned(lines.target + (first + at) * sizeof(lane_t), lines.rows.target_step, turned, left - at)


cdef void scan_sideways(RuleId rule, const Lines* lines, intp kernel, lane_t* scratch) noexcept nogil:
    """Do LANES rows of windows that are longer than a vector. The scratch holds two such windows of vectors."""
    if LANE_BITS >= 32:
        if rule == MAX:
            scan_rows(<Max*>NULL, lines[0], kernel, <Vec*>scratch)
        elif rule == MIN:
            scan_rows(<Min*>NULL, lines[0], kernel, <Vec*>scratch)
        elif SUMS:
            scan_rows(<Sum*>NULL, lines[0], kernel, <Vec*>scratch)
