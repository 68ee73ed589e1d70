# The commonest overlapping windows in one pass: a vector-wide column walks down a band of rows, folding each row along
# the width once, and then the last few of those results. Masks stand in for padding, so short rows cost no more
# per cell than long ones.

from libc.string cimport memcpy

from fold.folder cimport Folder, Pass
from fold.rules cimport MAX, MIN, Max, Min, Rule, RuleId, Scaling, Sum, combine_two, id_of, neutral, scaled
from fold.sources cimport SUMS
from plan.axis cimport CHANNEL, DIMS, HEIGHT, WIDTH, Axis
from plan.boxes cimport Box
from plan.schedule cimport WAY_BYTES, band_height
from runtime.arrays cimport intp
from runtime.sizes cimport ceil_div
from simd.convert cimport fill, prefetch_vectors, store_some
from simd.vector cimport (
    LANES, LANE_BITS, Flags, Vec, at_most, choose, evens, every_lane, in_order, lane_ramp, lane_t, less, load,
    load_once, odds, prefetch, shift_in, splat, store, zero_unless,
)
from tile.views cimport Loop, View, loops_over

cdef enum:
    WIDEST_SQUARE = 5
    SHORT_ROW_BYTES = 1024
    STREAMED_ROW_BYTES = 4096   # still short, if the array outgrows the shared cache
    FEWEST_WAYS = 8

# The windows that are served this way; for others the columns were no faster than two passes.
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
    const Flags* valid       # per tap, the lanes that read real cells; NULL if all do

# The same band of some sheets. `source` is the first tap of its first window, and may lie outside the array.
cdef struct Columns:
    const lane_t* source
    lane_t* target
    Loop sheets
    intp source_pitch, target_pitch
    intp above, rows        # of the rows that its windows span, those in the padding above, and then the real ones
    intp windows
    intp size, stride, tap_step
    const Column* columns
    intp count
    intp lanes              # under LANES only if that is the whole row
    const lane_t* limit     # the last place at which a whole vector may be stored
    Scaling scaling
    intp source_ahead, target_ahead     # what to prefetch
    bint fetches_in_order   # each column fetches a stretch of the next band: memory serves that faster than a column
    const lane_t* array
    const lane_t* array_end


cdef inline Vec fold_held(Rule* rule, const Vec* values, int size) noexcept nogil:
    cdef Vec total = combine_two(rule, values[0], values[1], values[2])
    return total if size == 3 else combine_two(rule, total, values[3], values[4])


cdef inline Vec fold_width(
    Rule* rule, Square* _square, const lane_t* cell, intp step, const Flags* valid, bint masked
) noexcept nogil:
    cdef Vec[WIDEST_SQUARE] taps
    cdef Vec first, second
    cdef int tap, size = 5 if Square is Five else 3
    if Square is ThreeByTwo:
        # Loads that cross cache lines are the bottleneck, so all three taps are made from two vectors and a cell.
        first, second = load_once(cell + 1), load_once(cell + 1 + LANES)
        taps[1], taps[2] = evens(first, second), odds(first, second)
        taps[0] = shift_in(cell[0], taps[2]) if LANE_BITS >= 32 else evens(load(cell), load(cell + LANES))
    else:
        for tap in range(size):
            taps[tap] = load_once(cell + tap * step)
    for tap in range(size * masked):
        taps[tap] = zero_unless(valid[tap], taps[tap]) if Rule is Sum else choose(
            valid[tap], taps[tap], splat(neutral(id_of(rule)))
        )
    return fold_held(rule, taps, size)


cdef inline Vec finished(Rule* rule, const Vec* folded, int size, int stride, Scaling scaling) noexcept nogil:
    cdef Vec value = in_order(fold_held(rule, folded, size)) if stride == 2 else fold_held(rule, folded, size)
    return scaled(value, scaling) if Rule is Sum else value


cdef inline void roll(Rule* rule, Square* square, const Columns* band, Column column, bint masked) noexcept nogil:
    """Walk down one column, with its last rows in registers."""
    cdef Vec[WIDEST_SQUARE] folded
    cdef Flags[WIDEST_SQUARE] valid
    cdef Vec outside = splat(neutral(id_of(rule)))
    cdef int i, size = 5 if Square is Five else 3, stride = 2 if Square is ThreeByTwo else 1, kept = size - stride
    cdef intp step = band.tap_step, pitch = band.source_pitch
    cdef intp below = band.above + band.rows - kept, inside = below // stride
    cdef const lane_t* source = band.source + column.at * stride
    cdef lane_t* target = band.target + column.at
    for i in range(size * masked):
        valid[i] = column.valid[i]
    for i in range(kept):
        folded[stride + i] = fold_width(rule, square, source, step, valid, masked) if i >= band.above else outside
        source += pitch
    cdef const lane_t* next_source = source + band.source_ahead
    cdef const lane_t* next_target = target + band.target_ahead
    cdef intp source_step = pitch, target_step = band.target_pitch
    if band.fetches_in_order:
        next_source += column.at * stride * (band.windows * stride - 1)
        next_target += column.at * (band.windows - 1)
        source_step, target_step = stride * LANES, LANES
    for _ in range(inside):
        for i in range(size):
            if i < kept:
                folded[i] = folded[i + stride]
            else:
                prefetch_vectors(next_source, stride)
                next_source += source_step
                folded[i] = fold_width(rule, square, source, step, valid, masked)
                source += pitch
        prefetch(next_target)
        next_target += target_step
        store(target, finished(rule, folded, size, stride, band.scaling))
        target += band.target_pitch
    below -= inside * stride
    for _ in range(band.windows - inside):
        for i in range(size):
            folded[i] = folded[i + stride] if i < kept else outside
        if stride == 2 and below:
            folded[kept], below = fold_width(rule, square, source, step, valid, masked), 0
        store(target, finished(rule, folded, size, stride, band.scaling))
        target += band.target_pitch


cdef void roll_columns(Rule* rule, Square* square, const Columns* given, intp first, intp end) noexcept nogil:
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


cdef const lane_t* copy_row_taps(const Columns* band, const lane_t* cell, lane_t* copy) noexcept nogil:
    """Copy the part of each tap that lies inside the array, three vectors apart."""
    cdef intp tap, first, last
    for tap in range(band.size if band.stride == 1 else 1):
        first, last = max(0, band.array - cell), min(LANES * band.stride + band.stride - 1, band.array_end - cell)
        fill(copy + 3 * tap * LANES, 3 * LANES, 0)
        if first < last:
            memcpy(copy + 3 * tap * LANES + first, cell + first, (last - first) * sizeof(lane_t))
        cell += band.tap_step
    return copy


cdef void step_down(Rule* rule, Square* square, const Columns* band, Column column, intp sheet) noexcept nogil:
    """Do what `roll` does, checking every row: for the ends of the arrays, and for bands that are mostly padding."""
    cdef lane_t[3 * LANES * WIDEST_SQUARE] copy
    cdef Vec[WIDEST_SQUARE] folded
    cdef int i, size = 5 if Square is Five else 3, stride = 2 if Square is ThreeByTwo else 1
    cdef const lane_t* cell = band.source + sheet * band.sheets.source_step + column.at * stride
    cdef const lane_t* last_safe = band.array_end - (size - 1) * band.tap_step - stride * LANES
    cdef lane_t* target = band.target + sheet * band.sheets.target_step + column.at
    cdef intp row
    for i in range(size):
        folded[i] = splat(neutral(id_of(rule)))
    for row in range((band.windows - 1) * stride + size):
        for i in range(size - 1):
            folded[i] = folded[i + 1]
        if not band.above <= row < band.above + band.rows:
            folded[size - 1] = splat(neutral(id_of(rule)))
        elif band.array <= cell <= last_safe:
            folded[size - 1] = fold_width(rule, square, cell, band.tap_step, column.valid, column.valid != NULL)
        else:
            folded[size - 1] = fold_width(
                rule, square, copy_row_taps(band, cell, copy), 3 * LANES, column.valid, column.valid != NULL
            )
        cell += band.source_pitch
        if row >= size - 1 and (row - size + 1) % stride == 0:
            store_some(
                target, finished(rule, folded, size, stride, band.scaling),
                LANES if target <= band.limit else band.lanes
            )
            target += band.target_pitch


cdef inline void fold_band(Rule* rule, Square* square, const Columns* band) noexcept nogil:
    """Roll the columns whose whole vectors all stay inside the arrays, and step down the others."""
    cdef intp i, sheet, stride = band.stride, first = 0, end = band.count, more = band.sheets.count - 1
    cdef const lane_t* top = band.source + band.above * band.source_pitch
    cdef const lane_t* bottom = top + (band.rows - 1) * band.source_pitch + more * band.sheets.source_step
    cdef const lane_t* last = band.target + (band.windows - 1) * band.target_pitch + more * band.sheets.target_step
    if not (band.above <= band.size - stride <= band.above + band.rows and last <= band.limit):
        first = end
    while first < end and top + band.columns[first].at * stride < band.array:
        first += 1
    while (
        first < end
        and bottom + (band.size - 1) * band.tap_step + (band.columns[end - 1].at + LANES) * stride > band.array_end
    ):
        end -= 1
    roll_columns(rule, square, band, first, end)
    for sheet in range(band.sheets.count if end - first < band.count else 0):
        for i in range(band.count):
            if not first <= i < end:
                step_down(rule, square, band, band.columns[i], sheet)


cdef void fold_band_by(RuleId rule, Square* square, const Columns* band) noexcept nogil:
    if rule == MAX:
        fold_band(<Max*>NULL, square, band)
    elif rule == MIN:
        fold_band(<Min*>NULL, square, band)
    elif SUMS:
        fold_band(<Sum*>NULL, square, band)


cdef inline bint shares_sets(const Columns* band, const lane_t* source, const lane_t* target) noexcept nogil:
    """Tell whether all rows of both arrays meet in one cache set: large arrays tend to start alike within a page."""
    cdef size_t apart = <size_t>target - <size_t>(source + band.tap_step)
    cdef size_t pitches = (band.source_pitch | band.target_pitch) * sizeof(lane_t)
    return pitches % WAY_BYTES == 0 and (apart + 256) % WAY_BYTES <= 512


cdef void list_columns(Folder* folder, Columns* band, intp first, intp source_length, intp length) noexcept nogil:
    """List the columns of rows of `length` results, whose first tap is lane `first` of the source rows."""
    cdef intp i, tap, start, low, high
    cdef Vec cells = lane_ramp() if band.stride == 1 else in_order(lane_ramp() + lane_ramp())
    band.count = ceil_div(length, LANES)
    cdef Flags* masks = <Flags*>folder.masks
    cdef Column* columns = <Column*>(folder.masks + band.count * band.size * LANES)
    for i in range(band.count):
        columns[i].at, columns[i].valid = min(i * LANES, length - band.lanes), NULL
        start = first + columns[i].at * band.stride
        if start < 0 or start + (band.size - 1) * band.tap_step + (band.lanes - 1) * band.stride >= source_length:
            columns[i].valid = masks
            for tap in range(band.size):
                low, high = min(max(-start, 0), <intp>(2 * LANES)), min(
                    max(source_length - start, 0), <intp>(2 * LANES)
                )
                masks[tap] = at_most(splat(<lane_t>low), cells) & less(cells, splat(<lane_t>high))
                start += band.tap_step
            masks += band.size
    band.columns = columns


cdef void fold_sheets(
    Columns* band, const Pass* step, const Axis* axes, int dim, const lane_t* source, lane_t* target, Loop sheets
) noexcept nogil:
    """Cut sheets into bands along `dim`, the axis that the columns walk."""
    cdef intp sheet = 0, top, row, windows = step.target_box.size[dim], rows = step.source_box.size[dim]
    cdef intp origin = step.target_box.start[dim] * band.stride - axes[dim].before - step.source_box.start[dim]
    cdef intp tall = ceil_div(windows, max(1, windows // band_height(&axes[dim], band.source_pitch, sizeof(lane_t))))
    cdef intp last_few = sheets.count - 1 - LANES // (windows * band.lanes)
    if band.size == 3 and band.stride == 1 and shares_sets(band, source, target):
        tall = min(tall, (FEWEST_WAYS - 2) // 2)
    # Short rows are fetched a band ahead, long ones a few columns ahead.
    cdef intp longest = STREAMED_ROW_BYTES if step.source.streams > 1 and dim == HEIGHT else SHORT_ROW_BYTES
    band.source_ahead, band.target_ahead = (band.size - 1) * band.tap_step + 8 * LANES, 8 * LANES
    band.fetches_in_order = False
    if band.source_pitch * <intp>sizeof(lane_t) <= longest:
        band.fetches_in_order = band.lanes == LANES
        band.source_ahead = max(tall * band.stride * band.source_pitch, 4096 // <intp>sizeof(lane_t))
        band.target_ahead = band.source_ahead // (band.stride * band.stride)
        band.source_ahead += (band.size - 1) * band.tap_step * (dim == WIDTH)
    band.sheets, band.limit = sheets, <lane_t*><size_t>-1 if band.lanes == LANES else NULL
    # A short row may be stored whole where the rows after it are adjacent, and are stored later.
    if band.target_pitch == band.lanes < LANES and (sheets.count == 1 or sheets.target_step == windows * band.lanes):
        band.limit = target + sheets.count * windows * band.lanes - LANES
    while sheet < sheets.count:
        # Small planes go together, but for the first and the last few, which may touch the ends of the arrays.
        band.sheets.count = max(1, last_few - sheet) if sheet and tall == windows else 1
        for top from 0 <= top < windows by tall:
            row, band.windows = origin + top * band.stride, min(tall, windows - top)
            band.source = source + sheet * sheets.source_step + row * band.source_pitch
            band.target = target + sheet * sheets.target_step + top * band.target_pitch
            band.above = max(-row, 0)
            band.rows = min((band.windows - 1) * band.stride + band.size, rows - row) - band.above
            if band.size == 5:
                fold_band_by(step.rule, <Five*>NULL, band)
            elif band.stride == 1:
                fold_band_by(step.rule, <Three*>NULL, band)
            else:
                fold_band_by(step.rule, <ThreeByTwo*>NULL, band)
        sheet += band.sheets.count


cdef void fold_rows_across(
    Folder* folder, const Pass* step, Columns* band, const lane_t* source, lane_t* target
) noexcept nogil:
    """Walk along the width of each row instead, where a pixel holds many vectors and a row is long."""
    cdef const Axis* axes = &folder.axes[0]
    cdef Flags[WIDEST_SQUARE] valid
    cdef Column* columns = <Column*>band.columns
    cdef intp i, row, first, kept, count = step.target_box.size[HEIGHT], last = step.source_box.size[HEIGHT] - band.size
    cdef Loop rows = Loop(1, band.tap_step, step.target.stride[HEIGHT])
    row = 0
    while row < count:
        first = step.target_box.start[HEIGHT] + row - axes[HEIGHT].before - step.source_box.start[HEIGHT]
        # At an edge the taps move inside the rows that exist, and those outside the window are masked.
        kept = min(max(first, 0), last)
        for i in range(band.size):
            valid[i] = every_lane(first <= kept + i < first + band.size)
        for i in range(band.count):
            columns[i].valid = &valid[0] if kept != first else NULL
        rows.count = min(last - first + 1, count - row) if kept == first else 1
        fold_sheets(band, step, axes, WIDTH, source + kept * rows.source_step, target + row * rows.target_step, rows)
        row += rows.count


cdef void fold_columns(Folder* folder, const Pass* step) noexcept nogil:
    """Fold height and width together, for rows that hold all channels."""
    cdef const Axis* width = &folder.axes[WIDTH]
    cdef const View* source = &step.source
    cdef const View* target = &step.target
    cdef Box box = step.target_box
    cdef intp plane, group, sheet, unused, channels = box.size[CHANNEL], length = box.size[WIDTH] * channels
    cdef intp first = (box.start[WIDTH] * width.stride - width.before - step.source_box.start[WIDTH]) * channels
    cdef Loop[DIMS] loops
    cdef Columns band
    cdef bint across = (
        channels >= 4 * LANES and step.source_box.size[HEIGHT] >= width.kernel
        and source.stride[HEIGHT] * sizeof(lane_t) % WAY_BYTES != 0
    )
    cdef int dim = WIDTH if across else HEIGHT
    cdef const lane_t* cells
    cdef lane_t* results
    band.source_pitch, band.target_pitch = source.stride[dim], target.stride[dim]
    band.size, band.stride, band.tap_step = width.kernel, width.stride, source.stride[HEIGHT if across else WIDTH]
    band.lanes, band.scaling = min(length, <intp>LANES), step.scaling
    band.array, band.array_end = <lane_t*>source.data - source.behind, <lane_t*>source.data + source.available
    if across:
        list_columns(folder, &band, 0, band.size * band.tap_step, channels)
    else:
        list_columns(folder, &band, first, step.source_box.size[WIDTH] * channels, length)
    box.size[HEIGHT], box.size[WIDTH], box.size[CHANNEL] = 1, 1, 0
    loops_over(&box, source.stride, target.stride, loops, &unused)
    for plane in range(source.planes):
        for group in range(loops[1].count):
            cells = <lane_t*>source.data + plane * source.plane + group * loops[1].source_step
            results = <lane_t*>target.data + plane * target.plane + group * loops[1].target_step
            if across:
                for sheet in range(loops[0].count):
                    fold_rows_across(
                        folder, step, &band, cells + sheet * loops[0].source_step,
                        results + sheet * loops[0].target_step
                    )
            else:
                fold_sheets(&band, step, folder.axes, HEIGHT, cells + first, results, loops[0])
