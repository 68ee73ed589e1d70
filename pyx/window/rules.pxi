# What a reduction does to the taps of one vector of windows. Rules and source types are compile-time tags.

cdef enum RuleId:
    MAX, MIN, SUM, ARGMAX, ARGMIN, MOMENTS, SAMPLE

cdef struct Max:
    char tag
cdef struct Min:
    char tag
cdef struct Sum:
    char tag
cdef struct ArgMax:     # the maximum, and in the second plane the position of its first cell
    char tag
cdef struct ArgMin:
    char tag
cdef struct Moments:    # the sum, and in the second plane the sum of squares
    char tag
cdef struct Sample:     # a cell drawn in proportion to its value, and its position
    char tag

ctypedef fused Rule:
    Max
    Min
    Sum
    ArgMax
    ArgMin
    Moments
    Sample

ctypedef fused Plain:   # the rules with one plane
    Max
    Min
    Sum

cdef struct Native:
    lane_t value
cdef struct Float16:
    uint16_t value
cdef struct BFloat16:
    uint16_t value

# Types that widen as they load. Any other is staged in scratch first.
ctypedef fused Source:
    Native
    Float16
    BFloat16
    uint8_t
    uint16_t
    int16_t

# Where the lanes of a result vector find their cells.
cdef enum Mode:
    DENSE       # side by side
    EVEN        # every second cell
    PAIRS       # every second cell, joined with its neighbour: half the taps of EVEN
    QUADS       # every fourth cell, joined with its three neighbours
    PICK        # anywhere within one vector, by a table; also serves rows shorter than a vector
    NEAR_END    # as PICK, where whole loads could cross the end of the array
    REPEAT      # as PICK, where all lanes read the same window
    TABLED      # as PICK, with a permutation for each tap along the width: see segments.pxi
    LONG        # as DENSE, for many taps
    REDUCE      # one window at a time, the lanes running along it

cdef struct Taps:
    intp count
    const intp* offsets     # in elements, from the cell of the first lane
    const lane_t* codes     # what each tap adds to a position
    intp positions          # the offset of the plane of positions so far, or 0 if there is none
    Picks picks             # PICK: the lane that each result lane comes from

cdef struct Pair:
    Vec value
    Vec second


cdef inline lane_t nowhere() noexcept nogil:
    """Return the position of padding: above any real one, also after codes are added."""
    return HIGHEST if LANE_IS_FLOAT else <lane_t>(HIGHEST / 2)


cdef inline lane_t neutral(RuleId rule) noexcept nogil:
    return LOWEST if rule == MAX or rule == ARGMAX else HIGHEST if rule == MIN or rule == ARGMIN else <lane_t>0


cdef inline bint has_second(RuleId rule) noexcept nogil:
    return rule > SUM


cdef inline bint gives_positions(RuleId rule) noexcept nogil:
    return has_second(rule) and rule != MOMENTS


cdef inline RuleId id_of(Rule* _rule) noexcept nogil:
    return (
        MAX if Rule is Max else MIN if Rule is Min else SUM if Rule is Sum else ARGMAX if Rule is ArgMax
        else ARGMIN if Rule is ArgMin else MOMENTS if Rule is Moments else SAMPLE
    )


cdef inline Vec merge(Rule* _rule, Vec earlier, Vec later) noexcept nogil:
    """Combine two values; a NaN in `later` alone may be lost."""
    if Rule is Max or Rule is ArgMax:
        return larger(later, earlier)
    elif Rule is Min or Rule is ArgMin:
        return smaller(later, earlier)
    else:
        return earlier + later


cdef inline Vec keep_nans(Rule* _rule, Vec merged, Vec a, Vec b) noexcept nogil:
    if Rule is Sum or Rule is Moments or Rule is Sample:
        return merged
    else:
        return nan_if_either(a, b, merged)


cdef inline Vec combine(Rule* rule, Vec a, Vec b) noexcept nogil:
    return keep_nans(rule, merge(rule, a, b), a, b)


cdef inline Vec combine_two(Rule* rule, Vec total, Vec a, Vec b) noexcept nogil:
    """Combining two values a step halves both the tests for NaN and a sum's rounding error."""
    return keep_nans(rule, merge(rule, total, merge(rule, a, b)), a, b)


cdef inline Vec load_source(const Source* cell) noexcept nogil:
    if Source is Native:
        return load_once(cell)
    elif Source is Float16:
        return load_float16(cell)
    elif Source is BFloat16:
        return load_bfloat16(cell)
    elif Source is uint8_t:
        return load_uint8(cell)
    elif Source is uint16_t:
        return load_uint16(cell)
    else:
        return load_int16(cell)


cdef inline Vec join_neighbours(Rule* rule, Vec a, Vec b) noexcept nogil:
    return combine(rule, evens(a, b), odds(a, b))


cdef inline Vec fetch(const Source* cell, Mode mode) noexcept nogil:
    """Load one tap. EVEN leaves its lanes for in_order to sort, once per window."""
    # The second load starts one cell early, so that it ends on the last cell needed.
    return evens_then_odds(load_source(cell), load_source(cell + LANES - 1)) if mode == EVEN else load_source(cell)


cdef inline Vec fold_values(Rule* rule, const Source* cell, const Taps* taps, Mode mode) noexcept nogil:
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


cdef inline Vec fold_pairs(Rule* rule, const Source* cell, const Taps* taps) noexcept nogil:
    cdef Vec a = fold_values(rule, cell, taps, DENSE), b = fold_values(rule, cell + LANES, taps, DENSE)
    return in_order(join_neighbours(rule, a, b))


cdef inline Vec earliest(Vec found, Vec position, Vec value, Vec best) noexcept nogil:
    """Lower `found` to `position` in the lanes where `value` is the best one or NaN."""
    cdef Flags loses = unequal(value, best) & equal(value, value)
    return smaller(nan_where(loses, position) if LANE_IS_FLOAT else choose(loses, found, position), found)


cdef inline Vec locate_among_nans(const Native* cell, const Taps* taps, Mode mode, Vec best) noexcept nogil:
    cdef Vec position, found = splat(nowhere())
    cdef intp tap
    for tap in range(taps.count):
        position = splat(taps.codes[tap])
        if taps.positions:
            position = position + fetch(cell + taps.positions + taps.offsets[tap], mode)
        found = earliest(found, position, fetch(cell + taps.offsets[tap], mode), best)
    return found


cdef inline Vec locate(const Native* cell, const Taps* taps, Mode mode, Vec best) noexcept nogil:
    cdef Vec position, found = splat(nowhere())
    cdef Flags wins
    cdef intp tap
    for tap in range(taps.count - 1, -1, -1):
        wins = equal(fetch(cell + taps.offsets[tap], mode), best)
        position = splat(taps.codes[tap])
        if taps.positions:
            position = smaller(position + fetch(cell + taps.positions + taps.offsets[tap], mode), found)
        found = choose(wins, position, found)
    return found


cdef inline Pair moments(const Native* cell, const Taps* taps, Mode mode) noexcept nogil:
    """A negative cell turns the squares to NaN, which sends its window to the careful path."""
    cdef Vec value, total = splat(0), squares = splat(0), least = splat(0)
    cdef intp tap
    for tap in range(taps.count):
        value = fetch(cell + taps.offsets[tap], mode)
        total = total + value if tap else value
        squares = multiply_add(value, value, squares)
        least = smaller(value, least) if tap else value
    return Pair(total, nan_where(less(least, splat(0)), squares))


cdef inline Vec fetch_picked(const Native* cell, const Taps* taps, Mode mode) noexcept nogil:
    return pick(load(cell), taps.picks) if mode == PICK else fetch(cell, mode)


cdef inline Pair draw_cell(const Native* cell, const Taps* taps, Mode mode, Vec threshold, lane_t unit) noexcept nogil:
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


cdef inline Pair sample_extremes(const Native* cell, const Taps* taps, Mode mode, Vec draw) noexcept nogil:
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


cdef inline Pair sample(const Native* cell, const Taps* taps, Mode mode, Vec draw) noexcept nogil:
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
    if not likely(not any_lane(~finite)):
        other = sample_extremes(cell, taps, mode, draw)
        chosen = Pair(choose(finite, chosen.value, other.value), choose(finite, chosen.second, other.second))
    chosen.value = choose(less(least, splat(0)), least, chosen.value)
    return chosen


cdef inline Pair apply_rule(
    Rule* rule, const Source* cell, const Taps* taps, Mode mode, const lane_t* draws
) noexcept nogil:
    cdef Pair result
    if Rule is Moments:
        result = moments(<const Native*>cell, taps, mode)
    elif Rule is Sample:
        result = sample(<const Native*>cell, taps, mode, in_order(load(draws)) if mode == EVEN else load(draws))
    elif mode == PAIRS:
        result.value = result.second = fold_pairs(rule, cell, taps)
    elif mode == QUADS:
        result.value = join_neighbours(rule, fold_pairs(rule, cell, taps), fold_pairs(rule, cell + 2 * LANES, taps))
        result.second = result.value
    else:
        result.value = result.second = fold_values(rule, cell, taps, mode)
        if Rule is ArgMax or Rule is ArgMin:
            if any_lane(either_nan(result.value, result.value)):
                result.second = locate_among_nans(<const Native*>cell, taps, mode, result.value)
            else:
                result.second = locate(<const Native*>cell, taps, mode, result.value)
    if mode == EVEN or mode == QUADS:
        return Pair(in_order(result.value), in_order(result.second))
    return result
