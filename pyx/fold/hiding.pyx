# The kernel that hides invalid cells as it folds the first axis, so that they need no staging.

from fold.rules cimport MAX, MIN, SUM, Max, Min, Rule, RuleId, Sum, combine, id_of, merge, neutral
from fold.runs cimport BY_MASK, BY_NAN, BY_VALUE, Hider, ValidRows
from fold.sources cimport HIDES_SELECTING, SUMS, load_source, source_t
from plan.schedule cimport STRIP
from runtime.arrays cimport intp
from simd.convert cimport prefetch_vectors
from simd.vector cimport (
    LANES, LANE_IS_FLOAT, Flags, Vec, choose, equal, nonzero_bytes, splat, store, unequal, zero_unless,
)


cdef inline void hide_vectors(
    Rule* rule, const ValidRows* rows, intp at, intp final, int vectors, Hider hider
) noexcept nogil:
    """Fold all taps for some vectors from `at` on, the last of them at `final`."""
    cdef Vec[STRIP] total
    cdef Vec[STRIP] count
    cdef Vec value, nodata = splat(rows.nodata), nothing = splat(neutral(id_of(rule)))
    cdef Flags valid
    cdef const source_t* cells
    cdef intp tap, lane
    cdef int i
    for i in range(vectors):
        total[i] = count[i] = nothing
    for tap in range(rows.taps):
        cells = <const source_t*>rows.source + tap * rows.step
        if rows.ahead:
            prefetch_vectors(cells + at + rows.ahead, vectors)
        for i in range(vectors):
            lane = final if i == vectors - 1 else at + i * LANES
            value = load_source(cells + lane)
            if hider == BY_MASK:
                valid = nonzero_bytes(rows.masks[tap] + lane)
            else:
                valid = equal(value, value) if hider == BY_NAN else unequal(value, nodata)
            if Rule is Sum:
                total[i] = total[i] + zero_unless(valid, value)
                count[i] = count[i] + zero_unless(valid, splat(1))
            else:
                value = choose(valid, value, nothing)
                total[i] = merge(rule, total[i], value) if hider == BY_NAN else combine(rule, total[i], value)
                count[i] = choose(valid, splat(1), count[i])
    for i in range(vectors):
        lane = final if i == vectors - 1 else at + i * LANES
        store(rows.target + lane, total[i])
        if rows.marks != NULL:
            store(rows.marks + lane, count[i])


cdef inline void hide_row(Rule* rule, const ValidRows* given, Hider hider) noexcept nogil:
    cdef ValidRows rows = given[0]
    cdef intp at = 0
    while at + STRIP * LANES <= rows.length:
        hide_vectors(rule, &rows, at, at + (STRIP - 1) * LANES, STRIP, hider)
        at += STRIP * LANES
    while at < rows.length:
        hide_vectors(rule, &rows, at, min(at, rows.length - LANES), 1, hider)
        at += LANES


cdef inline void hide_by(Rule* rule, const ValidRows* rows) noexcept nogil:
    if rows.masks != NULL:
        hide_row(rule, rows, BY_MASK)
    elif rows.nodata == rows.nodata:
        hide_row(rule, rows, BY_VALUE)
    elif LANE_IS_FLOAT:
        hide_row(rule, rows, BY_NAN)


cdef void hide_lanes(RuleId rule, const ValidRows* rows) noexcept nogil:
    """Fold a row of at least one vector. The build names this function after the source type: see dispatch.pxd."""
    if SUMS:
        if rule == SUM:
            hide_by(<Sum*>NULL, rows)
    if HIDES_SELECTING:
        if rule == MAX:
            hide_by(<Max*>NULL, rows)
        elif rule == MIN:
            hide_by(<Min*>NULL, rows)
