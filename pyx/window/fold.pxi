# The loops that carry a rule over rows of windows. All the time of a window operator is spent here.

cdef struct Loop:
    intp count, source_step, target_step

cdef enum ScalingKind:
    UNSCALED, MULTIPLY, DIVIDE

# Integer lanes divide by a power of two alone, and `factor` is its exponent.
cdef struct Scaling:
    ScalingKind kind
    lane_t factor

cdef struct Fold:
    const char* source
    lane_t* target
    Loop sheets, rows
    intp length             # lanes to write in each row
    Mode mode
    Taps taps
    Scaling scaling
    intp target_plane       # from the values to the second plane, and from that to the draws
    intp window             # REDUCE: adjacent cells under each tap
    # PICK only:
    intp source_advance, target_advance
    bint permutes
    Bits kept               # lanes that hold a result; the others are written as zero
    intp room, room_step    # row r may scribble on room - r * room_step lanes, which later stores repair
    intp last_safe          # the last element from which every tap loads inside the array
    intp available          # elements from `source` to the end of its array
    char* spare             # scratch: a vector and an offset for each tap

ctypedef void (*Kernel)(const Fold* fold) noexcept nogil

cdef enum:
    MOST_UNROLLED = 9


cdef inline Vec scaled(Vec total, Scaling scaling) noexcept nogil:
    cdef Bits odd, shift = splat_bits(<bits_t>scaling.factor), one = splat_bits(1)
    if scaling.kind == UNSCALED:
        return total
    if LANE_IS_FLOAT:
        return total * splat(scaling.factor) if scaling.kind == MULTIPLY else total / splat(scaling.factor)
    odd = as_bits(total) >> <int>scaling.factor & one
    return from_bits((as_bits(total) + (one << shift - one) - one + odd) >> <int>scaling.factor)


cdef inline void put(Rule* rule, const Fold* fold, lane_t* target, Pair result, intp count) noexcept nogil:
    if Rule is Sum:
        result.value = scaled(result.value, fold.scaling)
    if count >= LANES:
        store(target, result.value)
        if has_second(id_of(rule)):
            store(target + fold.target_plane, result.second)
    else:
        store_first(target, result.value, count)
        if has_second(id_of(rule)):
            store_first(target + fold.target_plane, result.second, count)


cdef inline void fold_row(Rule* rule, const Source* source, lane_t* target, const Fold* fold, Mode mode) noexcept nogil:
    """Fold a row of at least one vector; the last vector overlaps the one before it."""
    cdef intp stride = 1 if mode == DENSE else 4 if mode == QUADS else 2
    cdef intp at, ahead = 0, last = fold.length - LANES
    while True:
        at = min(ahead, last)
        put(
            rule, fold, target + at,
            apply_rule(rule, source + at * stride, &fold.taps, mode, target + at + 2 * fold.target_plane), LANES,
        )
        if ahead >= last:
            return
        ahead += LANES


cdef const intp* copy_taps(const Fold* fold, intp at, intp itemsize) noexcept nogil:
    """Copy taps to `spare`, because whole loads would cross the end of the array; return their new offsets."""
    cdef intp* offsets = <intp*>(fold.spare + fold.taps.count * VECTOR_BYTES)
    cdef intp tap, start
    memset(fold.spare, 0, fold.taps.count * VECTOR_BYTES)
    for tap in range(fold.taps.count):
        start = at + fold.taps.offsets[tap]
        offsets[tap] = tap * LANES
        memcpy(
            fold.spare + tap * LANES * itemsize, fold.source + start * itemsize,
            min(<intp>LANES, fold.available - start) * itemsize,
        )
    return offsets


cdef inline void pick_row(
    Rule* rule, const Source* source, lane_t* target, const Fold* fold, intp room, const Fold* near_end
) noexcept nogil:
    cdef Taps taps = fold.taps
    cdef const Source* cell
    cdef Pair result
    cdef intp done = 0
    while done < fold.length:
        cell = source
        if near_end != NULL and source - <const Source*>fold.source > fold.last_safe:
            taps.offsets = copy_taps(near_end, source - <const Source*>fold.source, sizeof(Source))
            cell = <const Source*>fold.spare
        result = apply_rule(rule, cell, &taps, PICK, target + done + 2 * fold.target_plane)
        if Rule is not Sample and fold.permutes:
            result = Pair(permute(result.value, taps.order), permute(result.second, taps.order))
            if Rule is Sum:
                result.value = zero_unless(fold.kept, result.value)
        if done + LANES <= room:
            put(rule, fold, target + done, result, LANES)
        else:
            put(rule, fold, target + done, result, fold.length - done)
        source += fold.source_advance
        done += fold.target_advance


cdef inline Vec across_lanes(Rule* rule, Vec value) noexcept nogil:
    cdef int level
    for level in range(5):
        if LANES >> level > 1:
            value = combine(rule, value, permute(value, lane_numbers() ^ splat_bits(LANES >> level + 1)))
    return value


cdef inline Vec moment_of(Vec value, bint squared) noexcept nogil:
    return nan_where(less(value, splat(0)), value * value) if squared else value


cdef inline Vec reduce_values(Rule* rule, const Source* source, const Fold* fold, bint squared) noexcept nogil:
    """Fold stretches of `window` >= LANES adjacent cells into one value, which fills every lane."""
    cdef Vec a, b, start = splat(neutral(id_of(rule))), total = start, other = start
    cdef intp tap, at, last = fold.window - LANES
    cdef Bits unseen = less(splat(<lane_t>(LANES - 1 - (fold.window - 1) % LANES)), lane_ramp() + splat(1))
    cdef const Source* cell
    for tap in range(fold.taps.count):
        cell = source + fold.taps.offsets[tap]
        at = 0
        while at + LANES < last:
            a = moment_of(load_source(cell + at), squared)
            b = moment_of(load_source(cell + at + LANES), squared)
            total, other = other, keep_nans(rule, merge(rule, total, merge(rule, a, b)), a, b)
            at += 2 * LANES
        a = moment_of(load_source(cell + at), squared) if at < last else start
        b = choose(unseen, moment_of(load_source(cell + last), squared), start)
        total = keep_nans(rule, merge(rule, total, merge(rule, a, b)), a, b)
    return across_lanes(rule, combine(rule, total, other))


cdef inline Vec reduce_positions(const lane_t* source, const Fold* fold, Vec best) noexcept nogil:
    cdef Vec position, found = splat(nowhere())
    cdef intp tap, step, at
    cdef const lane_t* cell
    for tap in range(fold.taps.count):
        cell = source + fold.taps.offsets[tap]
        for step in range(ceil_div(fold.window, LANES)):
            at = min(step * LANES, fold.window - LANES)
            position = lane_ramp() + splat(fold.taps.codes[tap] + <lane_t>at)
            if fold.taps.positions:
                position = position + load(cell + fold.taps.positions + at)
            found = earliest(found, position, load(cell + at), best)
    return across_lanes(<Min*>NULL, found)


cdef inline void reduce_window(Rule* rule, const Source* source, lane_t* target, const Fold* fold) noexcept nogil:
    cdef Pair result
    result.value = result.second = reduce_values(rule, source, fold, False)
    if Rule is Moments:
        result.second = reduce_values(rule, source, fold, True)
    elif Rule is ArgMax or Rule is ArgMin:
        result.second = reduce_positions(<const lane_t*>source, fold, result.value)
    put(rule, fold, target, result, 1)


cdef inline void sweep(
    Rule* rule, const Source* origin, const Fold* given, Mode mode, int unrolled, bint near_end
) noexcept nogil:
    """Fold every row. Callers pass constants, and each call is compiled to a loop of its own."""
    # Local copies stay in registers, which the compiler cannot prove of `given` across vector stores.
    cdef Fold fold = given[0]
    cdef intp[MOST_UNROLLED] offsets
    cdef intp tap, sheet, row
    cdef const Source* source
    cdef lane_t* target
    if unrolled:
        for tap in range(unrolled):
            offsets[tap] = given.taps.offsets[tap]
        fold.taps.count, fold.taps.offsets = unrolled, &offsets[0]
    for sheet in range(fold.sheets.count):
        source = origin + sheet * fold.sheets.source_step
        target = fold.target + sheet * fold.sheets.target_step
        for row in range(fold.rows.count):
            if mode == PICK:
                pick_row(rule, source, target, &fold, fold.room - row * fold.room_step, given if near_end else NULL)
            elif mode == REDUCE:
                reduce_window(rule, source, target, &fold)
            else:
                fold_row(rule, source, target, &fold, mode)
            source += fold.rows.source_step
            target += fold.rows.target_step


cdef inline void sweep_unrolled(Rule* rule, const Source* origin, const Fold* fold, Mode mode) noexcept nogil:
    """Unroll the common tap counts; the conditions on constants keep the build short."""
    cdef bint plain = not has_second(id_of(rule)), native = Source is Native
    if fold.taps.count == 2:
        sweep(rule, origin, fold, mode, 2, False)
    elif fold.taps.count == 3 and mode != PAIRS:
        sweep(rule, origin, fold, mode, 3, False)
    elif fold.taps.count == 4 and mode != PICK:
        sweep(rule, origin, fold, mode, 4, False)
    elif fold.taps.count == 1 and plain and native and mode != EVEN:
        sweep(rule, origin, fold, mode, 1, False)
    elif fold.taps.count == 5 and plain and native and mode == DENSE:
        sweep(rule, origin, fold, mode, 5, False)
    elif fold.taps.count == 9 and native and mode == DENSE:
        sweep(rule, origin, fold, mode, 9, False)
    else:
        sweep(rule, origin, fold, mode, 0, False)


cdef inline bint ends_near(const Fold* fold) noexcept nogil:
    cdef intp last_row = (fold.sheets.count - 1) * fold.sheets.source_step + (fold.rows.count - 1) * fold.rows.source_step
    return last_row + (fold.length - 1) // fold.target_advance * fold.source_advance > fold.last_safe


cdef inline void sweep_any(Rule* rule, const Source* origin, const Fold* fold) noexcept nogil:
    cdef bint plain = not has_second(id_of(rule)), native = Source is Native
    if fold.mode == DENSE:
        sweep_unrolled(rule, origin, fold, DENSE)
    elif fold.mode == PICK:
        if native and not ends_near(fold):
            sweep_unrolled(rule, origin, fold, PICK)
        else:
            sweep(rule, origin, fold, PICK, 0, True)
    elif fold.mode == EVEN:
        if native:
            sweep_unrolled(rule, origin, fold, EVEN)
        else:
            sweep(rule, origin, fold, EVEN, 0, False)
    elif fold.mode == PAIRS and plain:
        sweep_unrolled(rule, origin, fold, PAIRS)
    elif fold.mode == QUADS and plain:
        sweep(rule, origin, fold, QUADS, 0, False)
    elif Rule is not Sample:
        sweep(rule, origin, fold, REDUCE, 0, False)


cdef void kernel(Rule* rule, const Source* origin, const Fold* fold) noexcept nogil:
    sweep_any(rule, origin, fold)


cdef inline bint widens_on_load(Type type) noexcept nogil:
    if IS_FLOAT32:
        return type == FLOAT16 or type == BFLOAT16 or type == UINT8 or type == UINT16 or type == INT16
    return LANE_BITS == 16 and type == UINT8


cdef inline void fold_source(Rule* rule, Type type, const Fold* fold) noexcept nogil:
    if not widens_on_load(type):
        kernel(rule, <const Native*>fold.source, fold)
    elif type == UINT8:
        kernel(rule, <const uint8_t*>fold.source, fold)
    elif type == UINT16:
        kernel(rule, <const uint16_t*>fold.source, fold)
    elif type == INT16:
        kernel(rule, <const int16_t*>fold.source, fold)
    elif type == FLOAT16:
        kernel(rule, <const Float16*>fold.source, fold)
    else:
        kernel(rule, <const BFloat16*>fold.source, fold)


cdef void run_fold(RuleId rule, Type type, const Fold* fold) noexcept nogil:
    """Call the kernel for a rule and a source type. Rules that a lane type never meets are not compiled."""
    cdef const Native* origin = <const Native*>fold.source
    if rule == MAX:
        fold_source(<Max*>NULL, type, fold)
    elif rule == MIN:
        fold_source(<Min*>NULL, type, fold)
    elif rule == SUM and LANE_BITS > 8:
        fold_source(<Sum*>NULL, type, fold)
    elif rule == ARGMAX and LANE_BITS > 16:
        kernel(<ArgMax*>NULL, origin, fold)
    elif rule == ARGMIN and LANE_BITS > 16:
        kernel(<ArgMin*>NULL, origin, fold)
    elif rule == MOMENTS and LANE_IS_FLOAT:
        kernel(<Moments*>NULL, origin, fold)
    elif rule == SAMPLE and LANE_IS_FLOAT:
        kernel(<Sample*>NULL, origin, fold)
