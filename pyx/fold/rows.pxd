# The loops that carry a rule along one row of windows.

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from fold.rules cimport (
    UNSCALED, Moments, Rule, Sample, Sum, combine, combine_two, gives_positions, has_second, id_of, neutral, nowhere,
    scaled,
)
from fold.runs cimport DENSE, PICK, PREFETCH_BYTES, QUADS, TABLED, Fold, Mode, Segments, Taps, index_place
from fold.sources cimport load_source, source_t
from fold.taps cimport Pair, apply_rule, earliest, locate
from plan.schedule cimport STREAMS, STRIP
from runtime.arrays cimport intp
from runtime.sizes cimport ceil_div
from simd.convert cimport prefetch_vectors
from simd.vector cimport (
    LANES, PERMUTES_CHEAPLY, VECTOR_BYTES, Bits, Vec, any_lane, bits_t, either_nan, lane_t, likely, load, load_bits,
    opaque, permute_or, pick, prefetch, splat, store, store_first, unlikely,
)


cdef inline void put_lanes(Rule* rule, const Fold* fold, lane_t* target, Pair result, intp count) noexcept nogil:
    if count >= LANES:
        store(target, result.value)
        if has_second(id_of(rule)):
            store(target + fold.target_plane, result.second)
    else:
        store_first(target, result.value, count)
        if has_second(id_of(rule)):
            store_first(target + fold.target_plane, result.second, count)


cdef inline void put(Rule* rule, const Fold* fold, lane_t* target, Pair result, intp count) noexcept nogil:
    if Rule is Sum:
        result.value = scaled(result.value, fold.scaling)
    put_lanes(rule, fold, target, result, count)


cdef inline void put_within(
    Rule* rule, const Fold* fold, lane_t* row, Pair result, intp done, intp room
) noexcept nogil:
    """Store a whole vector after `done` lanes of a row if there is room, and else just the lanes that count."""
    if Rule is Sum:
        result.value = scaled(result.value, fold.scaling)
    if likely(done <= room - LANES):
        put_lanes(rule, fold, row + done, result, LANES)
    else:
        put_lanes(rule, fold, row + done, result, min(fold.length - done, fold.stored))


cdef inline void fold_vector(
    Rule* rule, const source_t* cell, lane_t* target, const Fold* fold, Mode mode
) noexcept nogil:
    put(rule, fold, target, apply_rule(rule, cell, &fold.taps, mode, target + 2 * fold.target_plane), LANES)


cdef inline bint fetches_ahead(const Fold* fold) noexcept nogil:
    return fold.target_ahead or fold.prefetches > 1


cdef inline void fetch_outputs(Rule* rule, const lane_t* target, const Fold* fold) noexcept nogil:
    prefetch(target + fold.target_ahead)
    if gives_positions(id_of(rule)) and fold.index_origin:
        prefetch_vectors(<char*>(fold.index_origin + index_place(target)), sizeof(int64_t) // sizeof(lane_t))


cdef inline void fetch_ahead(
    Rule* rule, const source_t* source, const lane_t* target, const Fold* fold, intp vectors
) noexcept nogil:
    cdef const source_t* ahead = <const source_t*>(<const char*>source + fold.source_ahead)
    cdef intp tap, count = fold.taps.count
    if fold.target_ahead:
        fetch_outputs(rule, target, fold)
    if fold.prefetches > 1 and (count <= 4 or not fold.shares_cells):
        for tap in range(count):
            prefetch_vectors(ahead + fold.taps.offsets[tap], vectors)
    elif fold.prefetches > 1:
        # Overlapping windows mostly read what earlier ones have read, so their last and middle taps will do.
        for tap in range(2):
            prefetch_vectors(ahead + fold.taps.offsets[(count - 1) // 2 + tap], vectors)
            prefetch_vectors(ahead + fold.taps.offsets[count - 2 + tap], vectors)


cdef inline void fold_row(
    Rule* rule, const source_t* source, lane_t* target, const Fold* fold, Mode mode
) noexcept nogil:
    """Fold a row of at least one vector; the last vector overlaps the one before it."""
    cdef intp stride = 1 if mode == DENSE else 4 if mode == QUADS else 2
    cdef lane_t* last = target + fold.length - LANES
    cdef bint fetches = fetches_ahead(fold)
    while True:
        while True:
            source = <const source_t*>opaque(source)
            if unlikely(fetches):
                fetch_ahead(rule, source, target, fold, stride)
            fold_vector(rule, source, target, fold, mode)
            source, target = source + stride * LANES, target + LANES
            if target > last:
                break
        if target == last + LANES:
            return
        source, target = source - stride * (target - last), last


cdef inline void fold_strip(
    Rule* rule, const source_t* source, lane_t* target, const Fold* fold, intp first, intp end, intp final,
    int vectors, intp ahead,
) noexcept nogil:
    """Fold taps [first, end) into `target` for some vectors, the last of them at `final`."""
    cdef Vec[STRIP] total
    cdef intp[STRIP] at
    cdef const source_t* a
    cdef const source_t* b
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
        if ahead:
            prefetch_vectors(a + ahead, vectors)
            prefetch_vectors(b + ahead, vectors)
        for i in range(vectors):
            total[i] = combine_two(rule, total[i], load_source(a + at[i]), load_source(b + at[i]))
        tap += 2
    for i in range(vectors):
        store(target + at[i], scaled(total[i], fold.scaling) if Rule is Sum and end == fold.taps.count else total[i])


cdef inline void fold_long_row(Rule* rule, const source_t* source, lane_t* target, const Fold* fold) noexcept nogil:
    """Fold many taps over a row of at least STRIP vectors, sweeping the row once for each few taps."""
    cdef intp at, first = 0, end, singles = ceil_div(fold.length, LANES) % STRIP * LANES
    # Short rows are fetched a sweep ahead, and long ones further along.
    cdef intp ahead = PREFETCH_BYTES // 2 // sizeof(source_t) if fold.prefetches else 0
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


cdef inline bint locate_strip(Rule* rule, const source_t* source, lane_t* target, const Fold* fold) noexcept nogil:
    """Fold STRIP vectors and find their winners, unless some window holds NaN; tell whether that was done."""
    cdef intp ahead = fold.source_ahead // <intp>sizeof(source_t) if fold.prefetches > 1 else 0
    cdef Vec[STRIP] best
    cdef Vec[STRIP] found
    cdef int i
    fold_strip(rule, source, target, fold, 0, fold.taps.count, (STRIP - 1) * LANES, STRIP, ahead)
    for i in range(STRIP):
        best[i] = load(target + i * LANES)
    if any_lane(either_nan(best[0], best[1]) | either_nan(best[2], best[3])):
        return False
    locate(source, &fold.taps, DENSE, best, found, STRIP)
    for i in range(STRIP):
        store(target + fold.target_plane + i * LANES, found[i])
        if fold.target_ahead:
            fetch_outputs(rule, target + i * LANES, fold)
    return True


cdef inline void locate_long_row(Rule* rule, const source_t* source, lane_t* target, const Fold* fold) noexcept nogil:
    """Do a row in strips, whose vectors share the loop over many taps. From the first NaN on, they go singly."""
    cdef intp at = 0
    while at + STRIP * LANES <= fold.length and locate_strip(rule, source + at, target + at, fold):
        at += STRIP * LANES
    while at < fold.length:
        at = min(at, fold.length - LANES)
        fold_vector(rule, source + at, target + at, fold, DENSE)
        at += LANES


cdef inline const intp* copy_taps(const Fold* fold, intp at, intp itemsize) noexcept nogil:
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
    Rule* rule, const source_t* cell, const lane_t* target, const Fold* fold, const Taps* taps
) noexcept nogil:
    cdef Pair result = apply_rule(rule, cell, taps, PICK, target + 2 * fold.target_plane)
    # Where a variable shuffle is one instruction, it is cheaper than asking whether it is needed.
    if Rule is not Sample and (likely(fold.permutes) or PERMUTES_CHEAPLY):
        return Pair(pick(result.value, taps.picks), pick(result.second, taps.picks))
    return result


cdef inline void pick_row(
    Rule* rule, const source_t* source, lane_t* target, const Fold* fold, intp room
) noexcept nogil:
    cdef intp done = 0
    cdef bint fetches = fetches_ahead(fold)
    cdef Pair result
    while True:
        source = <const source_t*>opaque(source)
        if unlikely(fetches):
            fetch_ahead(rule, source, target + done, fold, 1)
        result = pick_vector(rule, source, target + done, fold, &fold.taps)
        put_within(rule, fold, target, result, done, room)
        source, done = source + fold.source_advance, done + fold.target_advance
        if done >= fold.length:
            return


cdef inline Vec fold_picks(Rule* rule, Vec columns, const bits_t* orders, intp picks) noexcept nogil:
    cdef Vec outside = splat(neutral(id_of(rule))), total = permute_or(columns, load_bits(orders), outside)
    cdef intp tap = 2 - (picks & 1)
    if tap == 2:
        total = combine(rule, total, permute_or(columns, load_bits(orders + LANES), outside))
    while tap < picks:
        total = combine_two(
            rule, total, permute_or(columns, load_bits(orders + tap * LANES), outside),
            permute_or(columns, load_bits(orders + (tap + 1) * LANES), outside),
        )
        tap += 2
    return total


cdef inline Pair fold_segment(Rule* rule, Pair columns, const bits_t* orders, const Segments* table) noexcept nogil:
    cdef Pair result = Pair(fold_picks(rule, columns.value, orders, table.picks), splat(nowhere()))
    cdef Vec code = splat(0)
    cdef Bits order
    cdef intp tap
    if Rule is Moments:
        result.second = fold_picks(rule, columns.second, orders, table.picks)
    for tap in range(table.picks if gives_positions(id_of(rule)) else 0):
        order = load_bits(orders + tap * LANES)
        result.second = earliest(
            result.second, permute_or(columns.second, order, splat(nowhere())) + code,
            permute_or(columns.value, order, splat(neutral(id_of(rule)))), result.value,
        )
        code = code + splat(table.code_step)
    return result


cdef inline void table_row(
    Rule* rule, const source_t* source, lane_t* target, const Fold* fold, intp room
) noexcept nogil:
    cdef const bits_t* orders = fold.segments.orders
    cdef const intp* start = fold.segments.starts
    cdef intp done = 0
    cdef bint fetches = fetches_ahead(fold)
    cdef Pair result
    while True:
        if unlikely(fetches):
            fetch_ahead(rule, source + start[0], target + done, fold, 1)
        result = apply_rule(rule, source + start[0], &fold.taps, TABLED, NULL)
        result = fold_segment(rule, result, orders, &fold.segments)
        put_within(rule, fold, target, result, done, room)
        orders, start = orders + fold.segments.pitch, start + (fold.segments.pitch > 0)
        source, done = source + fold.source_advance, done + fold.target_advance
        if done >= fold.length:
            return


cdef inline bint repeats(Rule* _rule, const Fold* fold) noexcept nogil:
    return Rule is Sum and fold.source_advance == 0 and fold.permutes


cdef inline void repeat_row(
    Rule* rule, const source_t* source, lane_t* target, const Fold* given, intp room
) noexcept nogil:
    """Fill a row with one window's result."""
    cdef Fold fold = given[0]
    cdef Pair result = pick_vector(rule, source, target, given, &given.taps)
    cdef intp done
    if Rule is Sum:
        result.value, fold.scaling.kind = scaled(result.value, fold.scaling), UNSCALED
    for done from 0 <= done < fold.length by fold.target_advance:
        put_within(rule, &fold, target, result, done, room)


cdef inline void pick_near_end(Rule* rule, const source_t* source, lane_t* target, const Fold* fold) noexcept nogil:
    cdef Fold copied = fold[0]
    cdef Pair result
    cdef const source_t* cell
    cdef intp done
    for done from 0 <= done < fold.length by fold.target_advance:
        cell = source
        if source - <const source_t*>fold.source > fold.last_safe:
            copied.taps.offsets = copy_taps(fold, source - <const source_t*>fold.source, sizeof(source_t))
            cell = <const source_t*>fold.spare
        if repeats(rule, fold):
            repeat_row(rule, cell, target, &copied, fold.length)
            return
        result = pick_vector(rule, cell, target + done, fold, &copied.taps)
        put_within(rule, fold, target, result, done, 0)
        source += fold.source_advance
