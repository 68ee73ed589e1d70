# The leanest loop over taps, for long rows of lanes that are already in the cache.
#
# It takes two vectors a step, and asks about nothing that the general kernels must, such as strides or prefetches.

from fold.rules cimport DIVIDE, MAX, MIN, UNSCALED, Max, Min, Plain, RuleId, Sum, scaled
from fold.runs cimport DENSE, Taps
from fold.sources cimport SUMS
from fold.taps cimport fold_values
from plan.schedule cimport MOST_UNROLLED
from runtime.arrays cimport UINT16, UINT8, intp
from simd.vector cimport LANES, LANE_BITS, LANE_IS_FLOAT, Vec, lane_t, opaque, pack_bytes, pack_shorts, store

# What becomes of a result. The common cases have loops of their own; in integer lanes those divide by odd numbers.
cdef enum Ending:
    STORED, DIVIDED_AND_PACKED, ANYHOW


cdef inline void fold_two(
    Plain* rule, const lane_t* cells, char* target, const Taps* taps, const Lines* lines, bint scales
) noexcept nogil:
    cdef Vec[2] results
    cdef int i
    for i in range(2):
        results[i] = fold_values(rule, cells + i * LANES, taps, DENSE)
        if scales:
            results[i] = scaled(results[i], lines.scaling)
    if lines.packs and LANE_BITS == 16:
        pack_bytes(target, <lane_t*>results)
    elif lines.packs:
        pack_shorts(target, <lane_t*>results)
    else:
        store(target, results[0])
        store(<lane_t*>target + LANES, results[1])


cdef inline void sweep(Plain* rule, const Lines* given, int unrolled, Ending ending) noexcept nogil:
    """Fold every row. The last step of each overlaps the one before it."""
    cdef Lines lines = given[0]
    cdef intp[MOST_UNROLLED] offsets
    cdef Taps taps
    lines.packs = ending == DIVIDED_AND_PACKED or (ending == ANYHOW and lines.packs)
    cdef intp tap, at, size = sizeof(lane_t) >> lines.packs, last = lines.length - 2 * LANES
    if ending == DIVIDED_AND_PACKED:
        lines.scaling.kind = DIVIDE
        lines.scaling.divisor |= 1
    for tap in range(unrolled):
        offsets[tap] = lines.offsets[tap]
    taps.count, taps.offsets = unrolled or lines.taps, &offsets[0] if unrolled else lines.offsets
    for _ in range(lines.rows.count):
        at = 0
        while True:
            while at <= last:
                fold_two(
                    rule, <const lane_t*>opaque(lines.source + at), lines.target + at * size, &taps, &lines,
                    ending != STORED,
                )
                at += 2 * LANES
            if at == lines.length:
                break
            at = last
        lines.source += lines.rows.source_step
        lines.target += lines.rows.target_step


cdef inline void sweep_by_count(Plain* rule, const Lines* lines, Ending ending) noexcept nogil:
    if lines.taps == 2:
        sweep(rule, lines, 2, ending)
    elif lines.taps == 3:
        sweep(rule, lines, 3, ending)
    elif lines.taps == 4:
        sweep(rule, lines, 4, ending)
    elif lines.taps == 5:
        sweep(rule, lines, 5, ending)
    else:
        sweep(rule, lines, 0, ending)


cdef void fold_lines(RuleId rule, const Lines* lines) noexcept nogil:
    if rule == MAX:
        sweep_by_count(<Max*>NULL, lines, STORED)
    elif rule == MIN:
        sweep_by_count(<Min*>NULL, lines, STORED)
    elif SUMS:
        if lines.scaling.kind == UNSCALED and not lines.packs:
            sweep_by_count(<Sum*>NULL, lines, STORED)
        elif (packs_into(UINT8) or packs_into(UINT16)) and lines.packs and lines.scaling.kind == DIVIDE and (
            LANE_IS_FLOAT or lines.scaling.divisor & 1
        ):
            sweep_by_count(<Sum*>NULL, lines, DIVIDED_AND_PACKED)
        else:
            sweep_by_count(<Sum*>NULL, lines, ANYHOW)
