# Long single-channel windows, folded with the lanes running along each.

from libc.string cimport memcpy, memset

from fold.rows cimport put
from fold.rules cimport ArgMax, ArgMin, Min, Moments, Rule, combine, combine_two, has_second, id_of, neutral, nowhere
from fold.runs cimport PREFETCH_BYTES, Fold
from fold.sources cimport load_source, source_t
from fold.taps cimport Pair, earliest, join_neighbours
from runtime.arrays cimport intp
from runtime.sizes cimport ceil_div
from simd.convert cimport prefetch_vectors
from simd.vector cimport (
    LANES, LANE_BITS, Flags, Vec, any_lane, at_most, choose, either_nan, equal, in_order, lane_numbers, lane_ramp,
    lane_t, less, likely, load, load_once, nan_where, permute, splat, splat_bits,
)

cdef enum:
    SHORT_VECTORS = 32      # Windows up to this long are read side by side.
    STREAMED_BYTES = 24576  # A window this long is read as four distant streams, which memory serves faster than one.


cdef inline Vec across_lanes(Rule* rule, Vec value) noexcept nogil:
    cdef int level
    for level in range(5):
        if LANES >> level > 1:
            value = combine(rule, value, permute(value, lane_numbers() ^ splat_bits(LANES >> level + 1)))
    return value


cdef inline Vec moment_at(const source_t* cell, bint squared) noexcept nogil:
    cdef Vec value = load_source(cell)
    return nan_where(less(value, splat(0)), value * value) if squared else value


cdef inline Flags unseen_lanes(const Fold* fold) noexcept nogil:
    """Return those lanes of a window's last vector that no earlier vector of it holds."""
    return at_most(splat(<lane_t>(LANES - 1 - (fold.window - 1) % LANES)), lane_ramp())


cdef inline const source_t* window_end(const source_t* cell, const Fold* fold, source_t* copy) noexcept nogil:
    """Return the vector that ends with a window, or a copy of it where it would begin before the array."""
    cdef intp last = fold.window - LANES
    if likely(cell + last >= <const source_t*>fold.array):
        return cell + last
    memset(copy, 0, LANES * sizeof(source_t))
    memcpy(copy - last, cell, fold.window * sizeof(source_t))
    return copy


cdef inline Vec fold_fours(
    Rule* rule, Vec total, const source_t* cell, const source_t* end, intp step, intp apart, bint squared
) noexcept nogil:
    """Take in four vectors at each step up to `end`. A long sum goes in blocks, to keep its rounding error small."""
    cdef Vec part, other
    cdef const source_t* stop
    while cell < end:
        part = other = splat(neutral(id_of(rule)))
        stop = cell + min(end - cell, 32 * step)
        while cell < stop:
            part = combine_two(rule, part, moment_at(cell, squared), moment_at(cell + apart, squared))
            other = combine_two(rule, other, moment_at(cell + 2 * apart, squared), moment_at(cell + 3 * apart, squared))
            cell += step
        total = combine_two(rule, total, part, other)
    return total


cdef inline Vec reduce_values(Rule* rule, const source_t* source, const Fold* fold, bint squared) noexcept nogil:
    """Fold stretches of `window` adjacent cells into one vector, whose lanes remain to be combined."""
    cdef Vec start = splat(neutral(id_of(rule))), total = start, part
    cdef intp tap, at, last = fold.window - LANES
    cdef Flags unseen = unseen_lanes(fold)
    cdef const source_t* cell
    cdef source_t[LANES] copy
    for tap in range(fold.taps.count):
        cell, at = source + fold.taps.offsets[tap], 0
        if last > 3 * LANES:
            at = (fold.window - 1) // (4 * LANES) * 4 * LANES
            if at * <intp>sizeof(source_t) < STREAMED_BYTES:
                total = fold_fours(rule, total, cell, cell + at, 4 * LANES, LANES, squared)
            else:
                total = fold_fours(rule, total, cell, cell + at // 4, LANES, at // 4, squared)
        part = choose(unseen, moment_at(window_end(cell, fold, &copy[0]), squared), start)
        while at < last:
            part = combine(rule, part, moment_at(cell + at, squared))
            at += LANES
        total = combine(rule, total, part) if tap or last > 3 * LANES else part
    return total


cdef inline Vec reduce_positions(const lane_t* source, const Fold* fold, Vec best) noexcept nogil:
    cdef Vec value, position, found = splat(nowhere())
    cdef intp tap, step, at
    cdef const lane_t* cell
    for tap in range(fold.taps.count):
        cell = source + fold.taps.offsets[tap]
        for step in range(ceil_div(fold.window, LANES)):
            at = min(step * LANES, fold.window - LANES)
            value = load_once(cell + at)
            if not any_lane(equal(value, best) | either_nan(value, value)):
                continue
            position = lane_ramp() + splat(fold.taps.codes[tap] + <lane_t>at)
            if fold.taps.positions:
                position = position + load(cell + fold.taps.positions + at)
            found = earliest(found, position, value, best)
            if not fold.taps.positions:
                # These cells come in row-major order.
                return across_lanes(<Min*>NULL, found)
    return across_lanes(<Min*>NULL, found)


cdef inline void reduce_window(Rule* rule, const source_t* source, lane_t* target, const Fold* fold) noexcept nogil:
    cdef Pair result
    result.value = result.second = across_lanes(rule, reduce_values(rule, source, fold, False))
    if Rule is Moments:
        result.second = across_lanes(rule, reduce_values(rule, source, fold, True))
    elif Rule is ArgMax or Rule is ArgMin:
        result.second = reduce_positions(<const lane_t*>source, fold, result.value)
    put(rule, fold, target, result, 1)


cdef inline Vec join_all(Rule* rule, const Vec* totals) noexcept nogil:
    """Combine the lanes of each of LANES vectors."""
    cdef Vec[LANES] joined
    cdef int level, i
    for i in range(LANES):
        joined[i] = totals[i]
    for level in range(1, 5):
        for i in range(LANES >> level):
            joined[i] = in_order(join_neighbours(rule, joined[2 * i], joined[2 * i + 1]))
    return joined[0]


cdef inline Vec reduce_short_windows(Rule* rule, const source_t* source, const Fold* fold, intp count) noexcept nogil:
    """Go through LANES windows of one tap together, so that the loop's cost is shared; spare lanes repeat the last."""
    cdef Vec[LANES] totals
    cdef Flags unseen = unseen_lanes(fold)
    cdef intp i, at, last = fold.window - LANES, step = fold.rows.source_step
    cdef const source_t* cell = source + last
    for i in range(LANES):
        totals[i] = choose(unseen, load_source(cell), splat(neutral(id_of(rule))))
        cell += step if i + 1 < count else 0
    for at from 0 <= at < last by LANES:
        cell = source + at
        if fold.prefetches and last > 3 * LANES:
            # The hardware cannot follow so many short streams.
            prefetch_vectors(source + LANES * (2 * step + at), LANES * sizeof(source_t) // sizeof(lane_t))
        for i in range(LANES):
            totals[i] = combine(rule, totals[i], load_source(cell))
            cell += step if i + 1 < count else 0
    return join_all(rule, totals)


cdef inline Vec reduce_long_windows(Rule* rule, const source_t* source, const Fold* fold, intp count) noexcept nogil:
    cdef Vec[LANES] totals
    cdef intp i
    for i in range(count):
        totals[i] = reduce_values(rule, source + i * fold.rows.source_step, fold, False)
    for i in range(count, LANES):
        totals[i] = splat(0)
    return join_all(rule, totals)


cdef inline intp reduce_side_by_side(
    Rule* rule, const source_t* source, lane_t* target, const Fold* fold
) noexcept nogil:
    """Do a vector of windows at a time, combining the lanes of all of them in one tree; return how many were done."""
    cdef intp row = 0, count
    cdef bint is_short = fold.taps.count == 1 and fold.window <= SHORT_VECTORS * LANES
    cdef Vec result
    if has_second(id_of(rule)) or LANE_BITS < 32 or fold.rows.target_step != 1:
        return 0
    while 4 * (fold.rows.count - row) > LANES:
        count = min(fold.rows.count - row, <intp>LANES)
        if fold.prefetches > 1:
            prefetch_vectors(<const char*>source + PREFETCH_BYTES, min(fold.window, <intp>(4 * LANES)))
        if not is_short or source + fold.window - LANES < <const source_t*>fold.array:
            result = reduce_long_windows(rule, source, fold, count)
        elif count == LANES:
            result = reduce_short_windows(rule, source, fold, LANES)
        else:
            result = reduce_short_windows(rule, source, fold, count)
        put(rule, fold, target + row, Pair(result, result), count)
        source, row = source + count * fold.rows.source_step, row + count
    return row
