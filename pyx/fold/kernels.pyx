# One loop nest for each rule, mode and common tap count, and the choice among them.
#
# There are several functions, not one, because the compiler allocates registers badly in a huge function. The commonest
# tap counts are unrolled only for sources in the type of the lanes, to keep the build short.

from fold.across cimport reduce_side_by_side, reduce_window
from fold.rows cimport fold_long_row, fold_row, locate_long_row, pick_near_end, pick_row, repeat_row, repeats, table_row
from fold.rules cimport (
    ARGMAX, ARGMIN, MAX, MIN, MOMENTS, SAMPLE, SUM, ArgMax, ArgMin, Max, Min, Moments, Plain, Rule, RuleId, Sample, Sum,
)
from fold.runs cimport DENSE, EVEN, LONG, NEAR_END, PAIRS, PICK, QUADS, REDUCE, REPEAT, TABLED, Fold, Mode
from fold.sources cimport IS_NATIVE, LOCATES, SELECTS, SELECTS_DENSELY, SUMS, source_t
from plan.schedule cimport MOST_UNROLLED, STRIP
from runtime.arrays cimport intp
from simd.vector cimport LANES, LANE_IS_FLOAT, PERMUTES_CHEAPLY, lane_t


cdef inline void sweep(Rule* rule, const source_t* origin, const Fold* given, Mode mode, int unrolled) noexcept nogil:
    """Fold every row. Callers pass constants, and each call is compiled to a loop of its own."""
    # Local copies stay in registers, which the compiler cannot prove of `given` across vector stores.
    cdef Fold fold = given[0]
    cdef intp[MOST_UNROLLED] offsets
    cdef intp tap, sheet, row, done
    cdef const source_t* source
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
            elif mode == TABLED:
                table_row(rule, source, target, &fold, fold.room - row * fold.room_step)
            elif mode == REPEAT:
                repeat_row(rule, source, target, &fold, fold.room - row * fold.room_step)
            elif mode == NEAR_END:
                pick_near_end(rule, source, target, given)
            elif mode == REDUCE:
                reduce_window(rule, source, target, &fold)
            elif mode == LONG and Rule not in Plain:
                locate_long_row(rule, source, target, &fold)
            elif mode == LONG:
                fold_long_row(rule, source, target, &fold)
            else:
                fold_row(rule, source, target, &fold, mode)
            source += fold.rows.source_step
            target += fold.rows.target_step


cdef void dense_kernel(Rule* rule, const source_t* origin, const Fold* fold) noexcept nogil:
    cdef intp taps = fold.taps.count
    if IS_NATIVE:
        if Rule in Plain and taps == 1:
            sweep(rule, origin, fold, DENSE, 1)
            return
        if Rule in Plain and taps == 5:
            sweep(rule, origin, fold, DENSE, 5)
            return
        if LANE_IS_FLOAT:
            if Rule in Plain and taps == 6:
                sweep(rule, origin, fold, DENSE, 6)
                return
            if Rule in Plain and taps == 7:
                sweep(rule, origin, fold, DENSE, 7)
                return
        if taps == 9:
            sweep(rule, origin, fold, DENSE, 9)
            return
    if taps == 2:
        sweep(rule, origin, fold, DENSE, 2)
    elif taps == 3:
        sweep(rule, origin, fold, DENSE, 3)
    elif taps == 4:
        sweep(rule, origin, fold, DENSE, 4)
    elif (Rule in Plain or Rule is ArgMax or Rule is ArgMin) and taps and fold.length > (STRIP - 1) * LANES:
        sweep(rule, origin, fold, LONG, 0)
    else:
        sweep(rule, origin, fold, DENSE, 0)


cdef void strided_kernel(Rule* rule, const source_t* origin, const Fold* fold) noexcept nogil:
    cdef intp taps = fold.taps.count
    if IS_NATIVE:
        if Rule in Plain and fold.mode == PAIRS and taps == 1:
            sweep(rule, origin, fold, PAIRS, 1)
            return
        if LANE_IS_FLOAT:
            if Rule in Plain and fold.mode == PAIRS and taps == 3:
                sweep(rule, origin, fold, PAIRS, 3)
                return
        if Rule in Plain and fold.mode == REDUCE and taps == 1:
            sweep(rule, origin, fold, REDUCE, 1)
            return
        if fold.mode == EVEN and taps == 3:
            sweep(rule, origin, fold, EVEN, 3)
            return
    if Rule in Plain and fold.mode == PAIRS:
        if taps == 2:
            sweep(rule, origin, fold, PAIRS, 2)
        elif taps == 4:
            sweep(rule, origin, fold, PAIRS, 4)
        else:
            sweep(rule, origin, fold, PAIRS, 0)
    elif Rule in Plain and fold.mode == QUADS:
        sweep(rule, origin, fold, QUADS, 0)
    elif Rule is not Sample and fold.mode == REDUCE:
        sweep(rule, origin, fold, REDUCE, 0)
    elif Rule not in Plain and taps == 2:
        sweep(rule, origin, fold, EVEN, 2)
    elif Rule not in Plain and taps == 4:
        sweep(rule, origin, fold, EVEN, 4)
    else:
        sweep(rule, origin, fold, EVEN, 0)


cdef void picking_kernel(Rule* rule, const source_t* origin, const Fold* fold) noexcept nogil:
    cdef intp taps = fold.taps.count
    if fold.mode == NEAR_END:
        sweep(rule, origin, fold, NEAR_END, 0)
        return
    if Rule is Sum and repeats(rule, fold):
        sweep(rule, origin, fold, REPEAT, 0)
        return
    if IS_NATIVE:
        if Rule is Sum and taps == 1:
            sweep(rule, origin, fold, PICK, 1)
            return
        if taps == 2:
            sweep(rule, origin, fold, PICK, 2)
            return
        if taps == 3:
            sweep(rule, origin, fold, PICK, 3)
            return
    if Rule in Plain and taps == 4:
        sweep(rule, origin, fold, PICK, 4)
    else:
        sweep(rule, origin, fold, PICK, 0)


cdef inline void sweep_table(Rule* rule, const source_t* origin, const Fold* given, int taps, int picks) noexcept nogil:
    cdef Fold fold = given[0]
    fold.segments.picks = picks or fold.segments.picks
    sweep(rule, origin, &fold, TABLED, taps)


cdef void tabled_kernel(Rule* rule, const source_t* origin, const Fold* fold) noexcept nogil:
    cdef intp taps = fold.taps.count, picks = fold.segments.picks
    if Rule is Sum and taps == 1 and picks == 1:
        sweep_table(rule, origin, fold, 1, 1)
    elif Rule is Sum and taps == 1 and picks == 2:
        sweep_table(rule, origin, fold, 1, 2)
    elif taps == 2 and picks == 2:
        sweep_table(rule, origin, fold, 2, 2)
    elif taps == 3 and picks == 3:
        sweep_table(rule, origin, fold, 3, 3)
    elif Rule in Plain and taps == 1:
        sweep_table(rule, origin, fold, 1, 0)
    else:
        sweep_table(rule, origin, fold, 0, 0)


cdef inline void kernel(Rule* rule, const Fold* fold) noexcept nogil:
    cdef const source_t* origin = <const source_t*>fold.source
    if fold.mode == DENSE:
        dense_kernel(rule, origin, fold)
    elif fold.mode == PICK or fold.mode == NEAR_END:
        picking_kernel(rule, origin, fold)
    elif fold.mode != TABLED:
        strided_kernel(rule, origin, fold)
    elif Rule is not Sample:
        if IS_NATIVE:
            if PERMUTES_CHEAPLY:
                tabled_kernel(rule, origin, fold)


cdef void fold_lanes(RuleId rule, const Fold* fold) noexcept nogil:
    """Call the kernel for a rule. The build names this function after the source type: see dispatch.pxd."""
    if SELECTS:
        if rule == MAX:
            kernel(<Max*>NULL, fold)
        elif rule == MIN:
            kernel(<Min*>NULL, fold)
    if SELECTS_DENSELY:
        if rule == MAX:
            dense_kernel(<Max*>NULL, <const source_t*>fold.source, fold)
        elif rule == MIN:
            dense_kernel(<Min*>NULL, <const source_t*>fold.source, fold)
        elif rule == ARGMAX:
            dense_kernel(<ArgMax*>NULL, <const source_t*>fold.source, fold)
        elif rule == ARGMIN:
            dense_kernel(<ArgMin*>NULL, <const source_t*>fold.source, fold)
    if SUMS:
        if rule == SUM:
            kernel(<Sum*>NULL, fold)
    if IS_NATIVE:
        if LOCATES:
            if rule == ARGMAX:
                kernel(<ArgMax*>NULL, fold)
            elif rule == ARGMIN:
                kernel(<ArgMin*>NULL, fold)
        if LANE_IS_FLOAT:
            if rule == MOMENTS:
                kernel(<Moments*>NULL, fold)
            elif rule == SAMPLE:
                kernel(<Sample*>NULL, fold)
