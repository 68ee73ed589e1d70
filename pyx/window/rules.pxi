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
    REDUCE      # one window at a time, the lanes running along it

cdef struct Taps:
    intp count
    const intp* offsets     # in elements, from the cell of the first lane
    const lane_t* codes     # what each tap adds to a position
    intp positions          # the offset of the plane of positions so far, or 0 if there is none
    Bits order              # PICK: the lane that each result lane comes from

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


cdef inline Vec nan_where(Bits mask, Vec value) noexcept nogil:
    return from_bits(as_bits(value) | mask)


cdef inline Vec zero_unless(Bits mask, Vec value) noexcept nogil:
    return from_bits(as_bits(value) & mask)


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
        return nan_where(either_nan(a, b), merged)


cdef inline Vec combine(Rule* rule, Vec a, Vec b) noexcept nogil:
    return keep_nans(rule, merge(rule, a, b), a, b)


cdef inline Vec load_source(const Source* cell) noexcept nogil:
    if Source is Native:
        return load(cell)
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


cdef inline Vec fetch(Rule* rule, const Source* cell, Mode mode) noexcept nogil:
    """Load one tap. The strided modes leave their lanes for in_order to sort, once per window."""
    cdef Vec first = load_source(cell)
    if mode == EVEN:
        # The second load starts one cell early, so that it ends on the last cell needed.
        return evens_then_odds(first, load_source(cell + LANES - 1))
    if mode != PAIRS and mode != QUADS:
        return first
    first = join_neighbours(rule, first, load_source(cell + LANES))
    if mode == PAIRS:
        return first
    cdef Vec second = join_neighbours(rule, load_source(cell + 2 * LANES), load_source(cell + 3 * LANES))
    return join_neighbours(rule, in_order(first), in_order(second))


cdef inline Vec fold_values(Rule* rule, const Source* cell, const Taps* taps, Mode mode) noexcept nogil:
    """Combine two taps a step, which halves both the tests for NaN and a sum's rounding error."""
    cdef Vec total, a, b
    cdef intp tap = 2 - (taps.count & 1)
    if taps.count == 0:
        return splat(neutral(id_of(rule)))
    total = fetch(rule, cell + taps.offsets[0], mode)
    if tap == 2:
        total = combine(rule, total, fetch(rule, cell + taps.offsets[1], mode))
    while tap < taps.count:
        a = fetch(rule, cell + taps.offsets[tap], mode)
        b = fetch(rule, cell + taps.offsets[tap + 1], mode)
        total = keep_nans(rule, merge(rule, total, merge(rule, a, b)), a, b)
        tap += 2
    return total


cdef inline Vec earliest(Vec found, Vec position, Vec value, Vec best) noexcept nogil:
    """Lower `found` to `position` in the lanes where `value` is the best one or NaN."""
    cdef Bits loses = unequal(value, best) & equal(value, value)
    return smaller(nan_where(loses, position) if LANE_IS_FLOAT else choose(loses, found, position), found)


cdef inline Vec locate(Rule* rule, const Native* cell, const Taps* taps, Mode mode, Vec best) noexcept nogil:
    cdef Vec position, found = splat(nowhere())
    cdef intp tap
    for tap in range(taps.count):
        position = splat(taps.codes[tap])
        if taps.positions:
            position = position + fetch(rule, cell + taps.positions + taps.offsets[tap], mode)
        found = earliest(found, position, fetch(rule, cell + taps.offsets[tap], mode), best)
    return found


cdef inline Pair moments(Moments* rule, const Native* cell, const Taps* taps, Mode mode) noexcept nogil:
    """A negative cell turns the squares to NaN, which sends its window to the careful path."""
    cdef Vec value, total = splat(0), squares = splat(0), least = splat(0)
    cdef intp tap
    for tap in range(taps.count):
        value = fetch(rule, cell + taps.offsets[tap], mode)
        total = total + value if tap else value
        squares = multiply_add(value, value, squares)
        least = smaller(value, least) if tap else value
    return Pair(total, nan_where(less(least, splat(0)), squares))


cdef inline Vec fetch_picked(Sample* rule, const Native* cell, const Taps* taps, Mode mode) noexcept nogil:
    return permute(load(cell), taps.order) if mode == PICK else fetch(rule, cell, mode)


cdef inline Pair sample(Sample* rule, const Native* cell, const Taps* taps, Mode mode, Vec draw) noexcept nogil:
    """Take the last positive cell whose preceding sum is at most draw * total: rounding cannot miss them all."""
    cdef Vec value, total = splat(0), least = splat(0), preceding = splat(0)
    cdef Pair chosen = Pair(splat(0), splat(nowhere()))
    cdef Bits taken
    cdef intp tap
    for tap in range(taps.count):
        value = fetch_picked(rule, cell + taps.offsets[tap], taps, mode)
        total = total + value
        least = smaller(value, least)
    for tap in range(taps.count):
        value = fetch_picked(rule, cell + taps.offsets[tap], taps, mode)
        taken = at_most(preceding, draw * total) & less(splat(0), value)
        chosen = Pair(choose(taken, value, chosen.value), choose(taken, splat(taps.codes[tap]), chosen.second))
        preceding = preceding + value
    chosen.value = nan_where(less(least, splat(0)) | ~less(total, splat(HIGHEST)), chosen.value)
    return chosen


cdef inline Pair apply_rule(
    Rule* rule, const Source* cell, const Taps* taps, Mode mode, const lane_t* draws
) noexcept nogil:
    cdef Pair result
    if Rule is Moments:
        result = moments(rule, <const Native*>cell, taps, mode)
    elif Rule is Sample:
        result = sample(rule, <const Native*>cell, taps, mode, in_order(load(draws)) if mode == EVEN else load(draws))
    else:
        result.value = result.second = fold_values(rule, cell, taps, mode)
        if Rule is ArgMax or Rule is ArgMin:
            result.second = locate(rule, <const Native*>cell, taps, mode, result.value)
    if mode == EVEN or mode == PAIRS or mode == QUADS:
        return Pair(in_order(result.value), in_order(result.second))
    return result
