# One loop nest for each rule, source type, mode and common tap count, and the choice among them.

# What this lane type is asked to do. Each must be an enum, and the whole condition of its `if`: only then does the C
# compiler drop the other kernels before it inlines them, which takes much of a build.
cdef extern from * nogil:
    enum:
        SUMS "(LANE_BITS > 8)"
        LOCATES "(LANE_BITS > 16)"
        WEIGHS "LANE_IS_FLOAT"
        WIDENS_ALL "IS_FLOAT32"
        WIDENS_BYTES "(LANE_BITS == 16)"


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
            elif mode == TABLED:
                table_row(rule, source, target, &fold, fold.room - row * fold.room_step)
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


# Several functions, not one, because the compiler allocates registers badly in a huge function.
# Conditions on constants leave out the loops that would seldom run, to keep the build short.

cdef void dense_kernel(Rule* rule, const Source* origin, const Fold* fold) noexcept nogil:
    if Rule in Plain and Source is Native and fold.taps.count == 1:
        sweep(rule, origin, fold, DENSE, 1)
    elif fold.taps.count == 2:
        sweep(rule, origin, fold, DENSE, 2)
    elif fold.taps.count == 3:
        sweep(rule, origin, fold, DENSE, 3)
    elif fold.taps.count == 4:
        sweep(rule, origin, fold, DENSE, 4)
    elif Rule in Plain and Source is Native and fold.taps.count == 5:
        sweep(rule, origin, fold, DENSE, 5)
    elif Rule in Plain and Source is Native and fold.taps.count == 6 and LANE_IS_FLOAT:
        sweep(rule, origin, fold, DENSE, 6)
    elif Rule in Plain and Source is Native and fold.taps.count == 7 and LANE_IS_FLOAT:
        sweep(rule, origin, fold, DENSE, 7)
    elif Source is Native and fold.taps.count == 9:
        sweep(rule, origin, fold, DENSE, 9)
    elif Rule in Plain and fold.taps.count and fold.length > (STRIP - 1) * LANES:
        sweep(rule, origin, fold, LONG, 0)
    else:
        sweep(rule, origin, fold, DENSE, 0)


cdef void strided_kernel(Rule* rule, const Source* origin, const Fold* fold) noexcept nogil:
    if Rule in Plain and fold.mode == PAIRS:
        if Source is Native and fold.taps.count == 1:
            sweep(rule, origin, fold, PAIRS, 1)
        elif fold.taps.count == 2:
            sweep(rule, origin, fold, PAIRS, 2)
        elif Source is Native and fold.taps.count == 3 and LANE_IS_FLOAT:
            sweep(rule, origin, fold, PAIRS, 3)
        elif fold.taps.count == 4:
            sweep(rule, origin, fold, PAIRS, 4)
        else:
            sweep(rule, origin, fold, PAIRS, 0)
    elif Rule in Plain and fold.mode == QUADS:
        sweep(rule, origin, fold, QUADS, 0)
    elif Rule is not Sample and fold.mode == REDUCE:
        if Rule in Plain and Source is Native and fold.taps.count == 1:
            sweep(rule, origin, fold, REDUCE, 1)
        else:
            sweep(rule, origin, fold, REDUCE, 0)
    elif Rule not in Plain and fold.taps.count == 2:
        sweep(rule, origin, fold, EVEN, 2)
    elif Source is Native and fold.taps.count == 3:
        sweep(rule, origin, fold, EVEN, 3)
    elif Rule not in Plain and fold.taps.count == 4:
        sweep(rule, origin, fold, EVEN, 4)
    else:
        sweep(rule, origin, fold, EVEN, 0)


cdef void picking_kernel(Rule* rule, const Source* origin, const Fold* fold) noexcept nogil:
    if fold.mode == NEAR_END:
        sweep(rule, origin, fold, NEAR_END, 0)
    elif Rule is Sum and repeats(rule, fold):
        sweep(rule, origin, fold, REPEAT, 0)
    elif Rule is Sum and Source is Native and fold.taps.count == 1:
        sweep(rule, origin, fold, PICK, 1)
    elif Source is Native and fold.taps.count == 2:
        sweep(rule, origin, fold, PICK, 2)
    elif Source is Native and fold.taps.count == 3:
        sweep(rule, origin, fold, PICK, 3)
    elif Rule in Plain and fold.taps.count == 4:
        sweep(rule, origin, fold, PICK, 4)
    else:
        sweep(rule, origin, fold, PICK, 0)


cdef inline void sweep_table(Rule* rule, const Native* origin, const Fold* given, int taps, int picks) noexcept nogil:
    cdef Fold fold = given[0]
    fold.segments.picks = picks or fold.segments.picks
    sweep(rule, origin, &fold, TABLED, taps)


cdef void tabled_kernel(Rule* rule, const Native* origin, const Fold* fold) noexcept nogil:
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


cdef inline void kernel(Rule* rule, const Source* origin, const Fold* fold) noexcept nogil:
    if fold.mode == DENSE:
        dense_kernel(rule, origin, fold)
    elif Source is Native and Rule is not Sample and fold.mode == TABLED:
        if PERMUTES_CHEAPLY:
            tabled_kernel(rule, <const Native*>origin, fold)
    elif fold.mode == PICK or fold.mode == NEAR_END:
        picking_kernel(rule, origin, fold)
    else:
        strided_kernel(rule, origin, fold)


cdef inline bint widens_on_load(Type type) noexcept nogil:
    if WIDENS_ALL:
        return type == FLOAT16 or type == BFLOAT16 or type == UINT8 or type == UINT16 or type == INT16
    return WIDENS_BYTES and type == UINT8


cdef inline void fold_source(Rule* rule, Type type, const Fold* fold) noexcept nogil:
    if not widens_on_load(type):
        kernel(rule, <const Native*>fold.source, fold)
    elif WIDENS_ALL:
        if type == UINT8:
            kernel(rule, <const uint8_t*>fold.source, fold)
        elif type == UINT16:
            kernel(rule, <const uint16_t*>fold.source, fold)
        elif type == INT16:
            kernel(rule, <const int16_t*>fold.source, fold)
        elif type == FLOAT16:
            kernel(rule, <const Float16*>fold.source, fold)
        else:
            kernel(rule, <const BFloat16*>fold.source, fold)
    elif WIDENS_BYTES:
        kernel(rule, <const uint8_t*>fold.source, fold)


cdef void run_fold(RuleId rule, Type type, const Fold* fold) noexcept nogil:
    """Call the kernel for a rule and a source type."""
    cdef const Native* origin = <const Native*>fold.source
    if rule == MAX:
        fold_source(<Max*>NULL, type, fold)
    elif rule == MIN:
        fold_source(<Min*>NULL, type, fold)
    if SUMS:
        if rule == SUM:
            fold_source(<Sum*>NULL, type, fold)
    if LOCATES:
        if rule == ARGMAX:
            kernel(<ArgMax*>NULL, origin, fold)
        elif rule == ARGMIN:
            kernel(<ArgMin*>NULL, origin, fold)
    if WEIGHS:
        if rule == MOMENTS:
            kernel(<Moments*>NULL, origin, fold)
        elif rule == SAMPLE:
            kernel(<Sample*>NULL, origin, fold)
