# Small overlapping windows in one pass: a vector-wide column walks down a band of rows, folding each row along
# the width once, and then the last few of those results. Masks stand in for padding, so short rows cost no more
# per cell than long ones.

cdef enum:
    WIDEST_COLUMN_WINDOW = 9
    SHORT_ROW_BYTES = 1024

# The commonest square windows, whose column stays in registers.
cdef struct Three:
    char tag
cdef struct ThreeByTwo:     # with a stride of 2
    char tag
cdef struct Five:
    char tag

ctypedef fused Square:
    Three
    ThreeByTwo
    Five

cdef struct Column:
    intp at                 # its first lane in a target row
    const Bits* valid       # per tap, the lanes that read real cells; NULL if all do

# The same band of some sheets. `source` is the first tap of its first window, and may lie outside the array.
cdef struct Columns:
    const lane_t* source
    lane_t* target
    Loop sheets
    intp source_pitch, target_pitch
    intp above, rows        # of the rows that its windows span, those in the padding above, and then the real ones
    intp windows
    Axis height
    intp taps, tap_step     # along the width
    Mode mode
    const Column* columns
    intp count
    intp lanes              # under LANES only if that is the whole row
    const lane_t* limit     # the last place at which a whole vector may be stored
    Scaling scaling
    intp source_ahead, target_ahead     # what to prefetch
    const lane_t* array
    const lane_t* array_end


cdef inline Vec hide_unless(Rule* rule, const Bits* valid, intp tap, Vec value, bint masked) noexcept nogil:
    if not masked:
        return value
    return zero_unless(valid[tap], value) if Rule is Sum else choose(valid[tap], value, splat(neutral(id_of(rule))))


cdef inline Vec fold_width(
    Rule* rule, const lane_t* row, intp taps, intp step, const Bits* valid, Mode mode, bint masked
) noexcept nogil:
    cdef const Native* cell = <const Native*>row
    cdef Vec total = hide_unless(rule, valid, 0, fetch(cell, mode), masked)
    cdef intp tap = 2 - (taps & 1)
    if tap == 2:
        total = combine(rule, total, hide_unless(rule, valid, 1, fetch(cell + step, mode), masked))
    while tap < taps:
        total = combine_two(
            rule, total, hide_unless(rule, valid, tap, fetch(cell + tap * step, mode), masked),
            hide_unless(rule, valid, tap + 1, fetch(cell + (tap + 1) * step, mode), masked),
        )
        tap += 2
    return total


cdef inline Vec finished(Rule* rule, Vec value, Mode mode, Scaling scaling) noexcept nogil:
    value = in_order(value) if mode == EVEN else value
    return scaled(value, scaling) if Rule is Sum else value


cdef const lane_t* copy_row_taps(const Columns* band, const lane_t* cell, lane_t* copy) noexcept nogil:
    """Copy each tap of a row that is close to an end of the array, two vectors apart."""
    cdef intp tap, first, last
    memset(copy, 0, 2 * band.taps * VECTOR_BYTES)
    for tap in range(band.taps):
        first, last = max(0, band.array - cell), min(<intp>(2 * LANES), band.array_end - cell)
        if first < last:
            memcpy(copy + 2 * tap * LANES + first, cell + first, (last - first) * sizeof(lane_t))
        cell += band.tap_step
    return copy


cdef inline void buffered_column(Rule* rule, const Columns* band, const Columns* given, Column column, Vec* folded, Mode mode, bint masked) noexcept nogil:
    cdef lane_t[2 * LANES * WIDEST_COLUMN_WINDOW] copy
    cdef const lane_t* last_safe = band.array_end - (band.taps - 1) * band.tap_step - 2 * LANES
    cdef const lane_t* cell = band.source + band.above * band.source_pitch + column.at * (2 if mode == EVEN else 1)
    cdef lane_t* target = band.target + column.at
    cdef Vec value
    cdef intp row
    for row in range(band.above, band.above + band.rows):
        prefetch(cell + band.source_ahead)
        if band.array <= cell <= last_safe:
            folded[row] = fold_width(rule, cell, band.taps, band.tap_step, column.valid, mode, masked)
        else:
            folded[row] = fold_width(rule, copy_row_taps(given, cell, copy), band.taps, 2 * LANES, column.valid, mode, masked)
        cell += band.source_pitch
    for row in range(band.windows):
        value = fold_width(
            rule, <lane_t*>(folded + row * band.height.stride), band.height.kernel, band.height.dilation * LANES, NULL, DENSE, False
        )
        store_column(target, finished(rule, value, mode, band.scaling), LANES if target <= band.limit else band.lanes)
        target += band.target_pitch


cdef void buffered_band(Rule* rule, const Columns* given, intp first, intp end, Vec* folded) noexcept nogil:
    """Serve any window, and the ends of the arrays, through a column in scratch."""
    cdef Columns band = given[0]
    cdef Column column
    cdef intp i
    for i in range(widest_range(&given.height, band.windows)):
        folded[i] = splat(neutral(id_of(rule)))
    for _ in range(band.sheets.count):
        for i in range(first, end):
            column = band.columns[i]
            if band.mode == EVEN and column.valid:
                buffered_column(rule, &band, given, column, folded, EVEN, True)
            elif band.mode == EVEN:
                buffered_column(rule, &band, given, column, folded, EVEN, False)
            elif column.valid:
                buffered_column(rule, &band, given, column, folded, DENSE, True)
            else:
                buffered_column(rule, &band, given, column, folded, DENSE, False)
        band.source += band.sheets.source_step
        band.target += band.sheets.target_step


cdef inline Vec fold_square_row(Rule* rule, Square* _square, const lane_t* cell, intp step, const Bits* valid, bint masked) noexcept nogil:
    cdef Vec first, second, odd, before
    if Square is ThreeByTwo:
        # Loads that cross cache lines are the bottleneck, so all three taps are made from two vectors and a cell.
        first, second = load_once(cell + 1), load_once(cell + 1 + LANES)
        odd = odds(first, second)
        before = shift_in(cell[0], odd) if LANE_BITS >= 32 else evens(load(cell), load(cell + LANES))
        return combine_two(
            rule, hide_unless(rule, valid, 0, before, masked),
            hide_unless(rule, valid, 1, evens(first, second), masked), hide_unless(rule, valid, 2, odd, masked),
        )
    else:
        return fold_width(rule, cell, 5 if Square is Five else 3, step, valid, DENSE, masked)


cdef inline Vec fold_held(Rule* rule, const Vec* folded, int size) noexcept nogil:
    cdef Vec total = combine_two(rule, folded[0], folded[1], folded[2])
    return total if size == 3 else combine_two(rule, total, folded[3], folded[4])


cdef inline void roll(Rule* rule, Square* square, const Columns* band, Column column, bint masked) noexcept nogil:
    cdef Vec[5] folded
    cdef Bits[5] valid
    cdef Vec outside = splat(neutral(id_of(rule)))
    cdef int i, size = 5 if Square is Five else 3, stride = 2 if Square is ThreeByTwo else 1, kept = size - stride
    cdef intp step = band.tap_step, pitch = band.source_pitch, ahead = band.source_ahead
    cdef intp below = band.above + band.rows - kept, inside = below // stride
    cdef const lane_t* source = band.source + column.at * stride
    cdef lane_t* target = band.target + column.at
    cdef Mode mode = DENSE if stride == 1 else EVEN
    for i in range(size * masked):
        valid[i] = column.valid[i]
    for i in range(kept):
        folded[stride + i] = fold_square_row(rule, square, source, step, valid, masked) if i >= band.above else outside
        source += pitch
    for _ in range(inside):
        for i in range(size):
            if i < kept:
                folded[i] = folded[i + stride]
            else:
                prefetch(source + ahead)
                folded[i] = fold_square_row(rule, square, source, step, valid, masked)
                source += pitch
        prefetch(target + band.target_ahead)
        store(target, finished(rule, fold_held(rule, folded, size), mode, band.scaling))
        target += band.target_pitch
    below -= inside * stride
    for _ in range(band.windows - inside):
        for i in range(size):
            folded[i] = folded[i + stride] if i < kept else outside
        if stride == 2 and below:
            folded[kept], below = fold_square_row(rule, square, source, step, valid, masked), 0
        store(target, finished(rule, fold_held(rule, folded, size), mode, band.scaling))
        target += band.target_pitch


cdef void rolling_band(Rule* rule, Square* square, const Columns* given, intp first, intp end) noexcept nogil:
    cdef Columns band = given[0]
    cdef intp i
    for _ in range(band.sheets.count):
        for i in range(first, end):
            if band.columns[i].valid:
                roll(rule, square, &band, band.columns[i], True)
            else:
                roll(rule, square, &band, band.columns[i], False)
        band.source += band.sheets.source_step
        band.target += band.sheets.target_step


cdef inline void fold_band(Rule* rule, const Columns* band, intp size, Vec* folded) noexcept nogil:
    """Roll the columns whose whole vectors all stay inside the arrays, if `size` names a square window."""
    cdef intp stride = band.height.stride, first = 0, end = band.count
    cdef const lane_t* top = band.source + band.above * band.source_pitch
    cdef const lane_t* bottom = top + (band.rows - 1) * band.source_pitch + (size - 1) * band.tap_step + stride * LANES
    cdef const lane_t* last = band.target + (band.windows - 1) * band.target_pitch
    bottom += (band.sheets.count - 1) * band.sheets.source_step
    last += (band.sheets.count - 1) * band.sheets.target_step
    if not (size and band.above <= size - stride <= band.above + band.rows and last <= band.limit):
        first = end
    while first < end and top + band.columns[first].at * stride < band.array:
        first += 1
    while first < end and bottom + band.columns[end - 1].at * stride > band.array_end:
        end -= 1
    if first:
        buffered_band(rule, band, 0, first, folded)
    if size == 5:
        rolling_band(rule, <Five*>NULL, band, first, end)
    elif stride == 1:
        rolling_band(rule, <Three*>NULL, band, first, end)
    else:
        rolling_band(rule, <ThreeByTwo*>NULL, band, first, end)
    if end < band.count:
        buffered_band(rule, band, end, band.count, folded)


cdef inline intp rolling_size(const Axis* height, const Axis* width) noexcept nogil:
    """Return the side of the window if it is one of the squares, or else 0."""
    if height.kernel != width.kernel or height.stride != width.stride or height.dilation * width.dilation != 1:
        return 0
    return height.kernel if height.kernel == 3 or (height.kernel == 5 and height.stride == 1) else 0


cdef intp band_height(const Axis* height, intp pitch) noexcept nogil:
    """Return the windows in a band: rows whose pitch is a large power of two crowd into few cache sets."""
    cdef intp crowding = min(pitch & -pitch, 4096 // <intp>sizeof(lane_t)) * sizeof(lane_t) // 64
    return max(extent(height) - 1, min(8 * extent(height), 128 // max(crowding, 1)) // height.stride)


cdef void list_columns(Worker* worker, Columns* band, intp first, intp source_length, intp length) noexcept nogil:
    """List the columns of rows of `length` results, whose first tap is lane `first` of the source rows."""
    cdef intp i, tap, start, stride = 1 if band.mode == DENSE else 2
    cdef Vec cells = lane_ramp() if band.mode == DENSE else in_order(lane_ramp() + lane_ramp())
    band.count = ceil_div(length, LANES)
    cdef Bits* masks = <Bits*>worker.masks
    cdef Column* columns = <Column*>(masks + band.count * band.taps)
    for i in range(band.count):
        columns[i].at, columns[i].valid = min(i * LANES, length - band.lanes), NULL
        start = first + columns[i].at * stride
        if start < 0 or start + (band.taps - 1) * band.tap_step + (band.lanes - 1) * stride >= source_length:
            columns[i].valid = masks
            for tap in range(band.taps):
                masks[tap] = at_most(splat(<lane_t>min(max(-start, 0), <intp>(2 * LANES))), cells) & less(
                    cells, splat(<lane_t>min(max(source_length - start, 0), <intp>(2 * LANES)))
                )
                start += band.tap_step
            masks += band.taps
    band.columns = columns


cdef void fold_bands(Rule* rule, Worker* worker, const Pass* step, Columns* band, intp first) noexcept nogil:
    cdef Loop[DIMS] loops
    cdef Box sheets = step.target_box
    cdef const View* source = &step.source
    cdef const View* target = &step.target
    cdef intp stride = band.height.stride, spanned = extent(&band.height) - stride, rows = step.source_box.size[HEIGHT]
    cdef intp windows = sheets.size[HEIGHT], size = rolling_size(&band.height, &worker.job.axes[WIDTH])
    cdef intp origin = sheets.start[HEIGHT] * stride - band.height.before - step.source_box.start[HEIGHT]
    cdef intp tall = ceil_div(windows, max(1, windows // band_height(&band.height, band.source_pitch)))
    cdef intp plane, group, sheet, top, row, unused = 0
    cdef const lane_t* sheet_source
    cdef lane_t* sheet_target
    sheets.size[HEIGHT] = sheets.size[WIDTH] = 1
    sheets.size[CHANNEL] = 0
    loops_over(&sheets, source.stride, target.stride, loops, &unused)
    # Short rows are fetched a band ahead, long ones a few columns ahead.
    if band.source_pitch * <intp>sizeof(lane_t) <= SHORT_ROW_BYTES:
        band.source_ahead = max(tall * stride * band.source_pitch, 4096 // <intp>sizeof(lane_t))
        band.target_ahead = band.source_ahead // (stride * stride)
    else:
        band.source_ahead, band.target_ahead = (band.taps - 1) * band.tap_step + 8 * LANES, 8 * LANES
    for plane in range(source.planes):
        for group in range(loops[1].count):
            sheet_source = <lane_t*>source.data + plane * source.plane + group * loops[1].source_step + first
            sheet_target = <lane_t*>target.data + plane * target.plane + group * loops[1].target_step
            band.limit = <lane_t*><size_t>-1 if band.lanes == LANES else NULL
            # A short row may be stored whole where the rows after it are adjacent, and are stored later.
            if band.target_pitch == band.lanes < LANES and (loops[0].count == 1 or loops[0].target_step == windows * band.lanes):
                band.limit = sheet_target + loops[0].count * windows * band.lanes - LANES
            sheet, band.sheets = 0, loops[0]
            while sheet < loops[0].count:
                # Small planes go together, but for the first and last, which may touch the ends of the arrays.
                band.sheets.count = max(1, loops[0].count - 1 - sheet) if sheet and tall == windows else 1
                for top from 0 <= top < windows by tall:
                    row, band.windows = origin + top * stride, min(tall, windows - top)
                    band.source = sheet_source + sheet * loops[0].source_step + row * band.source_pitch
                    band.target = sheet_target + sheet * loops[0].target_step + top * band.target_pitch
                    band.above = max(-row, 0)
                    band.rows = min(band.windows * stride + spanned, rows - row) - band.above
                    fold_band(rule, band, size, <Vec*>worker.column)
                sheet += band.sheets.count


cdef void fold_columns(Worker* worker, const Pass* step) noexcept nogil:
    """Fold height and width together, for rows that hold all channels."""
    cdef const Axis* width = &worker.job.axes[WIDTH]
    cdef const Box* box = &step.target_box
    cdef intp channels = box.size[CHANNEL], length = box.size[WIDTH] * channels
    cdef intp first = (box.start[WIDTH] * width.stride - width.before - step.source_box.start[WIDTH]) * channels
    cdef Columns band
    band.source_pitch, band.target_pitch = step.source.stride[HEIGHT], step.target.stride[HEIGHT]
    band.height, band.taps, band.tap_step = worker.job.axes[HEIGHT], width.kernel, width.dilation * channels
    band.lanes, band.mode, band.scaling = min(length, <intp>LANES), DENSE if width.stride == 1 else EVEN, step.scaling
    band.array = <lane_t*>step.source.data - step.source.behind
    band.array_end = <lane_t*>step.source.data + step.source.available
    list_columns(worker, &band, first, step.source_box.size[WIDTH] * channels, length)
    if step.rule == MAX:
        fold_bands(<Max*>NULL, worker, step, &band, first)
    elif step.rule == MIN:
        fold_bands(<Min*>NULL, worker, step, &band, first)
    elif LANE_BITS > 8:
        fold_bands(<Sum*>NULL, worker, step, &band, first)
