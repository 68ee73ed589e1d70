# What a rule does to the taps of one vector of windows.

from fold.rules cimport ArgMax, ArgMin, Moments, Rule, Sample, Sum, combine, combine_two, id_of, neutral, nowhere
from fold.runs cimport DENSE, EVEN, PAIRS, PICK, QUADS, Mode, Taps
from fold.sources cimport load_source, source_t
from runtime.arrays cimport intp
from simd.vector cimport (
    HIGHEST, LANES, LANE_IS_FLOAT, Flags, Vec, any_lane, at_most, choose, either_nan, equal, evens, evens_then_odds,
    in_order, lane_t, less, load, multiply_add, nan_where, odds, pick, smaller, splat, unequal, unlikely,
)

cdef struct Pair:
    Vec value
    Vec second


cdef inline Vec join_neighbours(Rule* rule, Vec a, Vec b) noexcept nogil:
    return combine(rule, evens(a, b), odds(a, b))


cdef inline Vec fetch(const source_t* cell, Mode mode) noexcept nogil:
    """Load one tap. EVEN leaves its lanes for in_order to sort, once per window."""
    # The second load starts one cell early, so that it ends on the last cell needed.
    return evens_then_odds(load_source(cell), load_source(cell + LANES - 1)) if mode == EVEN else load_source(cell)


cdef inline Vec fold_values(Rule* rule, const source_t* cell, const Taps* taps, Mode mode) noexcept nogil:
    cdef Vec total, a, b
    cdef intp tap = 2 - (taps.count & 1)
    if taps.count == 0:
        return splat(neutral(id_of(rule)))
    total = fetch(cell + taps.offsets[0], mode)
    if tap == 2:
        total = combine(rule, total, fetch(cell + taps.offsets[1], mode))
    while tap < taps.count:
        a = fetch(cell + taps.offsets[tap], mode)
        b = fetch(cell + taps.offsets[tap + 1], mode)
        total = combine_two(rule, total, a, b)
        tap += 2
    return total


cdef inline Vec fold_pairs(Rule* rule, const source_t* cell, const Taps* taps) noexcept nogil:
    cdef Vec a = fold_values(rule, cell, taps, DENSE), b = fold_values(rule, cell + LANES, taps, DENSE)
    cdef Vec joined = join_neighbours(rule, a, b)
    if Rule is Sum and unlikely(taps.leads):
        joined = joined + evens(load_source(cell - 1), load_source(cell - 1 + LANES))
    return in_order(joined)


cdef inline Vec earliest(Vec found, Vec position, Vec value, Vec best) noexcept nogil:
    """Lower `found` to `position` in the lanes where `value` is the best one or NaN."""
    cdef Flags loses = unequal(value, best) & equal(value, value)
    return smaller(nan_where(loses, position) if LANE_IS_FLOAT else choose(loses, found, position), found)


cdef inline Vec locate_among_nans(const source_t* cell, const Taps* taps, Mode mode, Vec best) noexcept nogil:
    cdef Vec position, found = splat(nowhere())
    cdef intp tap
    for tap in range(taps.count):
        position = splat(taps.codes[tap])
        if taps.positions:
            position = position + fetch(cell + taps.positions + taps.offsets[tap], mode)
        found = earliest(found, position, fetch(cell + taps.offsets[tap], mode), best)
    return found


cdef inline void locate(
    const source_t* cell, const Taps* taps, Mode mode, const Vec* best, Vec* found, int vectors
) noexcept nogil:
    """Find where some adjacent vectors of windows have their best values, none of which is NaN."""
    cdef Vec position
    cdef const source_t* cells
    cdef intp tap
    cdef int i
    for i in range(vectors):
        found[i] = splat(nowhere())
    for tap in range(taps.count - 1, -1, -1):
        cells = cell + taps.offsets[tap]
        for i in range(vectors):
            position = splat(taps.codes[tap])
            if taps.positions:
                position = smaller(position + fetch(cells + taps.positions + i * LANES, mode), found[i])
            found[i] = choose(equal(fetch(cells + i * LANES, mode), best[i]), position, found[i])


cdef inline Pair moments(const source_t* cell, const Taps* taps, Mode mode) noexcept nogil:
    """A negative cell turns the squares to NaN, which sends its window to the careful path."""
    cdef Vec value, total = splat(0), squares = splat(0), least = splat(0)
    cdef intp tap
    for tap in range(taps.count):
        value = fetch(cell + taps.offsets[tap], mode)
        total = total + value if tap else value
        squares = multiply_add(value, value, squares)
        least = smaller(value, least) if tap else value
    return Pair(total, nan_where(less(least, splat(0)), squares))


cdef inline Vec fetch_picked(const source_t* cell, const Taps* taps, Mode mode) noexcept nogil:
    return pick(load(cell), taps.picks) if mode == PICK else fetch(cell, mode)


cdef inline Pair draw_cell(
    const source_t* cell, const Taps* taps, Mode mode, Vec threshold, lane_t unit
) noexcept nogil:
    """Take the last positive cell whose preceding sum is at most `threshold`: rounding cannot miss them all."""
    cdef Vec value, preceding = splat(0)
    cdef Pair chosen = Pair(splat(0), splat(nowhere()))
    cdef Flags taken
    cdef intp tap
    for tap in range(taps.count):
        value = fetch_picked(cell + taps.offsets[tap], taps, mode)
        taken = at_most(preceding, threshold) & less(splat(0), value)
        chosen = Pair(choose(taken, value, chosen.value), choose(taken, splat(taps.codes[tap]), chosen.second))
        preceding = preceding + value * splat(unit)
    return chosen


cdef inline Pair sample_extremes(const source_t* cell, const Taps* taps, Mode mode, Vec draw) noexcept nogil:
    """Draw from windows whose sum is not finite. The first NaN, or else the first infinity, is certain."""
    cdef lane_t unit = <lane_t>(1.0 / (1 << 21))  # A window has at most 2**20 cells.
    cdef Vec value, total = splat(0)
    cdef Flags taken
    cdef intp tap
    for tap in range(taps.count):
        total = total + fetch_picked(cell + taps.offsets[tap], taps, mode) * splat(unit)
    cdef Pair chosen = draw_cell(cell, taps, mode, draw * total, unit)
    for tap in range(taps.count - 1, -1, -1):
        value = fetch_picked(cell + taps.offsets[tap], taps, mode)
        taken = unequal(value, value) | (equal(value, total) & equal(value, splat(HIGHEST)))
        chosen = Pair(choose(taken, value, chosen.value), choose(taken, splat(taps.codes[tap]), chosen.second))
    return chosen


cdef inline Pair sample(const source_t* cell, const Taps* taps, Mode mode, Vec draw) noexcept nogil:
    """Draw a cell in proportion to its value. A window with a negative cell gives a negative result."""
    cdef Vec value, total = splat(0), least = splat(0)
    cdef Pair other
    cdef intp tap
    for tap in range(taps.count):
        value = fetch_picked(cell + taps.offsets[tap], taps, mode)
        total = total + value
        least = smaller(value, least)
    cdef Pair chosen = draw_cell(cell, taps, mode, draw * total, 1)
    cdef Flags finite = less(total, splat(HIGHEST))
    if unlikely(any_lane(~finite)):
        other = sample_extremes(cell, taps, mode, draw)
        chosen = Pair(choose(finite, chosen.value, other.value), choose(finite, chosen.second, other.second))
    chosen.value = choose(less(least, splat(0)), least, chosen.value)
    return chosen


cdef inline Pair apply_rule(
    Rule* rule, const source_t* cell, const Taps* taps, Mode mode, const lane_t* draws
) noexcept nogil:
    cdef Pair result
    if Rule is Moments:
        result = moments(cell, taps, mode)
    elif Rule is Sample:
        result = sample(cell, taps, mode, in_order(load(draws)) if mode == EVEN else load(draws))
    elif mode == PAIRS:
        result.value = result.second = fold_pairs(rule, cell, taps)
    elif mode == QUADS:
        result.value = join_neighbours(rule, fold_pairs(rule, cell, taps), fold_pairs(rule, cell + 2 * LANES, taps))
        result.second = result.value
    else:
        result.value = result.second = fold_values(rule, cell, taps, mode)
        if Rule is ArgMax or Rule is ArgMin:
            if unlikely(any_lane(either_nan(result.value, result.value))):
                result.second = locate_among_nans(cell, taps, mode, result.value)
            else:
                locate(cell, taps, mode, &result.value, &result.second, 1)
    if mode == EVEN or mode == QUADS:
        return Pair(in_order(result.value), in_order(result.second))
    return result
