# The loops that carry a rule over rows of windows. All the time of a window operator is spent here.

cdef struct Loop:
    intp count, source_step, target_step

cdef enum ScalingKind:
    UNSCALED, MULTIPLY, DIVIDE

# Integer lanes divide by a power of two alone, and then `factor` is half of it, less one.
cdef struct Scaling:
    ScalingKind kind
    int shift
    Vec factor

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
    int prefetches          # 1 if the source outgrows a core's own cache, 2 if also the shared one
    # PICK only:
    intp source_advance, target_advance
    bint permutes
    intp room, room_step    # row r may scribble on room - r * room_step lanes, which later stores repair
    intp last_safe          # the last element from which every tap loads inside the array
    intp available          # elements from `source` to the end of its array
    char* spare             # scratch: a vector and an offset for each tap

cdef enum:
    MOST_UNROLLED = 9
    STRIP = 4               # vectors folded side by side, to hide the latency of combining
    STREAMS = 8             # rows read side by side: more would evict each other from the cache
    PREFETCH_BYTES = 2048


cdef inline Scaling unscaled() noexcept nogil:
    return Scaling(UNSCALED, 0, splat(0))


cdef inline Vec scaled(Vec total, Scaling scaling) noexcept nogil:
    if scaling.kind == UNSCALED:
        return total
    if LANE_IS_FLOAT:
        return total * scaling.factor if scaling.kind == MULTIPLY else total / scaling.factor
    return from_bits(
        (as_bits(total + scaling.factor) + (as_bits(total) >> scaling.shift & splat_bits(1))) >> scaling.shift
    )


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


cdef inline void fold_vector(
    Rule* rule, const Source* cell, lane_t* target, const Fold* fold, Mode mode
) noexcept nogil:
    put(rule, fold, target, apply_rule(rule, cell, &fold.taps, mode, target + 2 * fold.target_plane), LANES)


cdef inline void fold_row(Rule* rule, const Source* source, lane_t* target, const Fold* fold, Mode mode) noexcept nogil:
    """Fold a row of at least one vector; the last vector overlaps the one before it."""
    cdef intp stride = 1 if mode == DENSE else 4 if mode == QUADS else 2
    cdef intp at, tap, last = fold.length - LANES
    for at from 0 <= at < last by LANES:
        if fold.prefetches > 1:
            # Many taps mostly read what earlier windows have read, so the last and the middle ones will do.
            for tap in range(fold.taps.count):
                if tap >= fold.taps.count - 2 or 0 <= tap - (fold.taps.count - 1) // 2 <= 1 or fold.taps.count <= 4:
                    prefetch(<char*>(source + at * stride + fold.taps.offsets[tap]) + PREFETCH_BYTES)
        fold_vector(rule, source + at * stride, target + at, fold, mode)
    fold_vector(rule, source + last * stride, target + last, fold, mode)


cdef inline void fold_strip(
    Rule* rule, const Source* source, lane_t* target, const Fold* fold, intp first, intp end, intp final,
    int vectors, intp ahead,
) noexcept nogil:
    """Fold taps [first, end) into `target` for some vectors, the last of them at `final`."""
    cdef Vec[STRIP] total
    cdef intp[STRIP] at
    cdef const Source* a
    cdef const Source* b
    cdef intp tap = first
    cdef int i
    for i in range(vectors):
        at[i] = final if i == vectors - 1 else i * LANES
        total[i] = load(target + at[i]) if first else splat(neutral(id_of(rule)))
    if (end - first) % 2:
        for i in range(vectors):
            total[i] = combine(rule, total[i], load_source(source + fold.taps.offsets[tap] + at[i]))
        tap += 1
    while tap < end:
        a, b = source + fold.taps.offsets[tap], source + fold.taps.offsets[tap + 1]
        for i in range((vectors + 1) // 2 if ahead else 0):
            prefetch(a + ahead + 2 * i * LANES)
            prefetch(b + ahead + 2 * i * LANES)
        for i in range(vectors):
            total[i] = combine_two(rule, total[i], load_source(a + at[i]), load_source(b + at[i]))
        tap += 2
    for i in range(vectors):
        store(target + at[i], scaled(total[i], fold.scaling) if Rule is Sum and end == fold.taps.count else total[i])


cdef inline void fold_long_row(Rule* rule, const Source* source, lane_t* target, const Fold* fold) noexcept nogil:
    """Fold many taps over a row of at least STRIP vectors, sweeping the row once for each few taps."""
    cdef intp at, first = 0, end, singles = ceil_div(fold.length, LANES) % STRIP * LANES
    # Short rows are fetched a sweep ahead, and long ones further along.
    cdef intp ahead = PREFETCH_BYTES // sizeof(Source) if fold.prefetches else 0
    if ahead and fold.taps.count > STREAMS + 2 and fold.length <= 2 * ahead:
        ahead = max(ahead, STREAMS * (fold.taps.offsets[1] - fold.taps.offsets[0]))
    while first < fold.taps.count:
        end = fold.taps.count
        if end - first > STREAMS + 2 and fold.length > 2 * STRIP * LANES:
            end = first + STREAMS
        for at from 0 <= at < singles by LANES:
            fold_strip(rule, source + at, target + at, fold, first, end, 0, 1, ahead)
        for at from singles <= at < fold.length by STRIP * LANES:
            fold_strip(
                rule, source + at, target + at, fold, first, end, min((STRIP - 1) * LANES, fold.length - LANES - at),
                STRIP, ahead
            )
        first = end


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


cdef inline Pair pick_vector(
    Rule* rule, const Source* cell, const lane_t* target, const Fold* fold, const Taps* taps
) noexcept nogil:
    cdef Pair result = apply_rule(rule, cell, taps, PICK, target + 2 * fold.target_plane)
    # Where a variable shuffle is one instruction, it is cheaper than asking whether it is needed.
    if Rule is not Sample and (fold.permutes or (VECTOR_BYTES == 32 and LANE_BITS >= 32)):
        return Pair(pick(result.value, taps.picks), pick(result.second, taps.picks))
    return result


cdef inline void pick_row(Rule* rule, const Source* source, lane_t* target, const Fold* fold, intp room) noexcept nogil:
    cdef intp done = 0, whole = min(fold.length, room - LANES + 1)
    while done < whole:
        put(rule, fold, target + done, pick_vector(rule, source, target + done, fold, &fold.taps), LANES)
        source, done = source + fold.source_advance, done + fold.target_advance
    while done < fold.length:
        put(rule, fold, target + done, pick_vector(rule, source, target + done, fold, &fold.taps), fold.length - done)
        source, done = source + fold.source_advance, done + fold.target_advance


cdef inline void repeat_row(
    Rule* rule, const Source* source, lane_t* target, const Fold* given, intp room
) noexcept nogil:
    """Fill a row with one window's result."""
    cdef Fold fold = given[0]
    cdef Pair result = pick_vector(rule, source, target, given, &given.taps)
    cdef intp done = 0, whole = min(fold.length, room - LANES + 1)
    if Rule is Sum:
        result.value, fold.scaling.kind = scaled(result.value, fold.scaling), UNSCALED
    while done < whole:
        put(rule, &fold, target + done, result, LANES)
        done += fold.target_advance
    if done < fold.length:
        put(rule, &fold, target + done, result, fold.length - done)


cdef inline void pick_near_end(Rule* rule, const Source* source, lane_t* target, const Fold* fold) noexcept nogil:
    cdef Taps taps = fold.taps
    cdef const Source* cell
    cdef intp done
    for done from 0 <= done < fold.length by fold.target_advance:
        cell = source
        if source - <const Source*>fold.source > fold.last_safe:
            taps.offsets = copy_taps(fold, source - <const Source*>fold.source, sizeof(Source))
            cell = <const Source*>fold.spare
        put(rule, fold, target + done, pick_vector(rule, cell, target + done, fold, &taps), fold.length - done)
        source += fold.source_advance


cdef inline Vec across_lanes(Rule* rule, Vec value) noexcept nogil:
    cdef int level
    for level in range(5):
        if LANES >> level > 1:
            value = combine(rule, value, permute(value, lane_numbers() ^ splat_bits(LANES >> level + 1)))
    return value


cdef inline Vec moment_at(const Source* cell, bint squared) noexcept nogil:
    cdef Vec value = load_source(cell)
    return nan_where(less(value, splat(0)), value * value) if squared else value


cdef inline Vec reduce_values(Rule* rule, const Source* source, const Fold* fold, bint squared) noexcept nogil:
    """Fold stretches of `window` >= LANES adjacent cells into one vector, whose lanes remain to be combined."""
    cdef Vec start = splat(neutral(id_of(rule))), total = start, part, other
    cdef intp tap, at, end, last = fold.window - LANES
    cdef Bits unseen = less(splat(<lane_t>(LANES - 1 - (fold.window - 1) % LANES)), lane_ramp() + splat(1))
    cdef const Source* cell
    for tap in range(fold.taps.count):
        cell, at = source + fold.taps.offsets[tap], 0
        while at + 3 * LANES < last:
            # A long sum goes in blocks, to keep its rounding error small.
            part, other, end = start, start, min(last - 3 * LANES, at + 128 * LANES)
            while at < end:
                part = combine_two(rule, part, moment_at(cell + at, squared), moment_at(cell + at + LANES, squared))
                other = combine_two(
                    rule, other, moment_at(cell + at + 2 * LANES, squared), moment_at(cell + at + 3 * LANES, squared)
                )
                at += 4 * LANES
            total = combine_two(rule, total, part, other)
        part = choose(unseen, moment_at(cell + last, squared), start)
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


cdef inline void reduce_window(Rule* rule, const Source* source, lane_t* target, const Fold* fold) noexcept nogil:
    cdef Pair result
    result.value = result.second = across_lanes(rule, reduce_values(rule, source, fold, False))
    if Rule is Moments:
        result.second = across_lanes(rule, reduce_values(rule, source, fold, True))
    elif Rule is ArgMax or Rule is ArgMin:
        result.second = reduce_positions(<const lane_t*>source, fold, result.value)
    put(rule, fold, target, result, 1)


cdef inline intp reduce_side_by_side(Rule* rule, const Source* source, lane_t* target, const Fold* fold) noexcept nogil:
    """Do a vector of windows at a time, combining the lanes of all of them in one tree; return how many were done."""
    cdef Vec[LANES] totals
    cdef intp row = 0, i
    cdef int level
    if has_second(id_of(rule)) or LANES > 8 or fold.rows.target_step != 1:
        return 0
    while row + LANES <= fold.rows.count:
        for i in range(LANES):
            totals[i] = reduce_values(rule, source + (row + i) * fold.rows.source_step, fold, False)
        for level in range(1, 4):
            for i in range(LANES >> level):
                totals[i] = in_order(join_neighbours(rule, totals[2 * i], totals[2 * i + 1]))
        put(rule, fold, target + row, Pair(totals[0], totals[0]), LANES)
        row += LANES
    return row


cdef inline void sweep(Rule* rule, const Source* origin, const Fold* given, Mode mode, int unrolled) noexcept nogil:
    """Fold every row. Callers pass constants, and each call is compiled to a loop of its own."""
    # Local copies stay in registers, which the compiler cannot prove of `given` across vector stores.
    cdef Fold fold = given[0]
    cdef intp[MOST_UNROLLED] offsets
    cdef intp tap, sheet, row, done
    cdef const Source* source
    cdef lane_t* target
    if unrolled:
        for tap in range(unrolled):
            offsets[tap] = given.taps.offsets[tap]
        fold.taps.count, fold.taps.offsets = unrolled, &offsets[0]
    for sheet in range(fold.sheets.count):
        source = origin + sheet * fold.sheets.source_step
        target = fold.target + sheet * fold.sheets.target_step
        done = reduce_side_by_side(rule, source, target, &fold) if mode == REDUCE else 0
        source, target = source + done * fold.rows.source_step, target + done
        for row in range(done, fold.rows.count):
            if mode == PICK:
                pick_row(rule, source, target, &fold, fold.room - row * fold.room_step)
            elif mode == REPEAT:
                repeat_row(rule, source, target, &fold, fold.room - row * fold.room_step)
            elif mode == NEAR_END:
                pick_near_end(rule, source, target, given)
            elif mode == REDUCE:
                reduce_window(rule, source, target, &fold)
            elif mode == LONG:
                fold_long_row(rule, source, target, &fold)
            else:
                fold_row(rule, source, target, &fold, mode)
            source += fold.rows.source_step
            target += fold.rows.target_step


# Three functions, not one, because the compiler allocates registers badly in a huge function.
# Conditions on constants leave out the loops that would seldom run, to keep the build short.

cdef void dense_kernel(Rule* rule, const Source* origin, const Fold* fold) noexcept nogil:
    cdef bint plain = not has_second(id_of(rule)), native = Source is Native
    if fold.taps.count == 1 and plain and native:
        sweep(rule, origin, fold, DENSE, 1)
    elif fold.taps.count == 2:
        sweep(rule, origin, fold, DENSE, 2)
    elif fold.taps.count == 3:
        sweep(rule, origin, fold, DENSE, 3)
    elif fold.taps.count == 4:
        sweep(rule, origin, fold, DENSE, 4)
    elif fold.taps.count == 5 and plain and native:
        sweep(rule, origin, fold, DENSE, 5)
    elif fold.taps.count == 6 and plain and native and LANE_IS_FLOAT:
        sweep(rule, origin, fold, DENSE, 6)
    elif fold.taps.count == 7 and plain and native and LANE_IS_FLOAT:
        sweep(rule, origin, fold, DENSE, 7)
    elif fold.taps.count == 9 and native:
        sweep(rule, origin, fold, DENSE, 9)
    elif plain and fold.taps.count and fold.length > (STRIP - 1) * LANES:
        sweep(rule, origin, fold, LONG, 0)
    else:
        sweep(rule, origin, fold, DENSE, 0)


cdef void strided_kernel(Rule* rule, const Source* origin, const Fold* fold) noexcept nogil:
    cdef bint plain = not has_second(id_of(rule)), native = Source is Native
    if fold.mode == PAIRS and plain:
        if fold.taps.count == 1 and native:
            sweep(rule, origin, fold, PAIRS, 1)
        elif fold.taps.count == 2:
            sweep(rule, origin, fold, PAIRS, 2)
        elif fold.taps.count == 3 and native and LANE_IS_FLOAT:
            sweep(rule, origin, fold, PAIRS, 3)
        elif fold.taps.count == 4:
            sweep(rule, origin, fold, PAIRS, 4)
        else:
            sweep(rule, origin, fold, PAIRS, 0)
    elif fold.mode == QUADS and plain:
        sweep(rule, origin, fold, QUADS, 0)
    elif fold.mode == REDUCE and Rule is not Sample:
        if fold.taps.count == 1 and plain and native:
            sweep(rule, origin, fold, REDUCE, 1)
        else:
            sweep(rule, origin, fold, REDUCE, 0)
    elif fold.taps.count == 2 and not plain:
        sweep(rule, origin, fold, EVEN, 2)
    elif fold.taps.count == 3 and native:
        sweep(rule, origin, fold, EVEN, 3)
    elif fold.taps.count == 4 and not plain:
        sweep(rule, origin, fold, EVEN, 4)
    else:
        sweep(rule, origin, fold, EVEN, 0)


cdef void picking_kernel(Rule* rule, const Source* origin, const Fold* fold) noexcept nogil:
    cdef bint native = Source is Native
    if fold.mode == NEAR_END:
        sweep(rule, origin, fold, NEAR_END, 0)
    elif Rule is Sum and fold.source_advance == 0 and fold.permutes:
        sweep(rule, origin, fold, REPEAT, 0)
    elif fold.taps.count == 1 and Rule is Sum and native:
        sweep(rule, origin, fold, PICK, 1)
    elif fold.taps.count == 2 and native:
        sweep(rule, origin, fold, PICK, 2)
    elif fold.taps.count == 3 and native:
        sweep(rule, origin, fold, PICK, 3)
    elif fold.taps.count == 4 and not has_second(id_of(rule)):
        sweep(rule, origin, fold, PICK, 4)
    else:
        sweep(rule, origin, fold, PICK, 0)


cdef inline void kernel(Rule* rule, const Source* origin, const Fold* fold) noexcept nogil:
    if fold.mode == DENSE:
        dense_kernel(rule, origin, fold)
    elif fold.mode == PICK or fold.mode == NEAR_END:
        picking_kernel(rule, origin, fold)
    else:
        strided_kernel(rule, origin, fold)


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
